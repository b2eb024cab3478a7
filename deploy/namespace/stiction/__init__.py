"""Stiction: an adaptive real-time controller for motors with friction."""
