"""Finds the texts that are like a text."""
