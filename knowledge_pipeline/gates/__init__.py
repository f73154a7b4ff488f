"""Checks that a generation must pass before it is released."""
