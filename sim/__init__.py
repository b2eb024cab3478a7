"""Physics: friction laws and plants."""
