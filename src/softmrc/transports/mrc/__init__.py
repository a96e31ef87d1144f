"""MRC in the simulator. Its NIC drives the protocol engine."""
