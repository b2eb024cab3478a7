"""The loop's own process: starting it, its two ends, and its real-time rights."""
