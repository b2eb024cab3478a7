"""The command line, the scope page and reports."""
