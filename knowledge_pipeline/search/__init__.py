"""Answers queries from the active generation."""
