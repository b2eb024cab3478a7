"""Experiments, identification and tuning."""
