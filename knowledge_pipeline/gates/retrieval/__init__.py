"""Search is no worse than in the active generation."""
