"""Observes a source: copies new bytes into blobs and records what each path holds. It decides nothing."""
