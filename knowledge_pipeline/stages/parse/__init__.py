"""Raw bytes to canonical documents."""
