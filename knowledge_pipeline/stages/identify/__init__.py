"""Parsed scans to documents and versions."""

from knowledge_pipeline.stages.identify.rules import rules_without_match

__all__ = ["rules_without_match"]
