"""The loop, its clock, guard and references, and the recording."""
