"""The pipeline's steps, as plain functions that meet through tables."""
