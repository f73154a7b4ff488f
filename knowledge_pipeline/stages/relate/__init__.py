"""Documents to relations between duplicates."""
