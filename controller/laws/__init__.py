"""Control laws, one a file, all with the interface in `interface`."""
