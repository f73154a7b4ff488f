"""Parsed scans to documents and versions."""
