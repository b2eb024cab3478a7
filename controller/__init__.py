"""Everything that decides a command, and the program around it."""
