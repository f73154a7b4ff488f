"""The kp command."""
