"""`knowledge.toml`, one module a section."""

from knowledge_pipeline.model.globs import matches
from knowledge_pipeline.settings.encoder import DEFAULT_MODEL
from knowledge_pipeline.settings.project import Settings, load_settings
from knowledge_pipeline.settings.sources import Rule, SourceSettings

__all__ = ["DEFAULT_MODEL", "Rule", "Settings", "SourceSettings", "load_settings", "matches"]
