"""servocell: a real-time motion controller for EtherCAT CiA402 servo drives."""
