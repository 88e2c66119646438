"""A real EtherCAT bus: pysoem for the scan and the mailbox, our own frames for the cycle."""
