"""Online learners: maths with no notion of a motor."""
