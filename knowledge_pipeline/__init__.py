"""Keeps a RAG search index true to its documents."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knowledge_pipeline.search.knowledge_base import KnowledgeBase

__all__ = ["KnowledgeBase"]

# These libraries read the switches when imported, and worker processes inherit them.
os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def __getattr__(name: str) -> Any:
    # Imported on use, so that a parser worker does not pay for polars and the engines.
    if name == "KnowledgeBase":
        from knowledge_pipeline.search.knowledge_base import KnowledgeBase

        return KnowledgeBase
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
