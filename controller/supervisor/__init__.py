"""The rig file, the supervising process and the public Python API."""
