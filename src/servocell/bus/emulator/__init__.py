"""EtherCAT slaves that answer real frames, on the drive model that the simulation uses."""
