"""Stored chunks and vectors to index generations."""
