"""The live page: watch and steer a rig from a browser."""
