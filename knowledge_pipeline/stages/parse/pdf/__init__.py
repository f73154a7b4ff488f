"""PDF to canonical elements."""
