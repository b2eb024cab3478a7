"""The `Rig` interface, one driver per device protocol, and the firmware."""
