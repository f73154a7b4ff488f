"""Canonical documents to chunks."""
