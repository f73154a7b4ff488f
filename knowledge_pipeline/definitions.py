"""The Dagster code location of the project that `KP_CONFIG` names."""

import dagster as dg

from knowledge_pipeline.defs.build import build_definitions

__all__ = ["build_definitions", "defs"]


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions()
