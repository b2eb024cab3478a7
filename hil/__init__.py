"""Simulated plants dressed as a `Rig` or as a device on a wire."""
