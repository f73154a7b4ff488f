"""What `kp diff` shows."""
