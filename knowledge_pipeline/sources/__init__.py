"""Places that hold documents."""
