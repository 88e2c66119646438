"""Machine files, drive profiles and URDFs, compiled into one digested configuration."""
