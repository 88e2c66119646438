"""A maker's EtherCAT Slave Information file (ETG.2000), read into a drive profile."""
