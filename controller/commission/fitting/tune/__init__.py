"""The fits that only `tune` makes, of its own moves."""
