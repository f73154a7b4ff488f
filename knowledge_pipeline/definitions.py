"""The Dagster code location of the project that `KP_CONFIG` names."""

import dagster as dg

from knowledge_pipeline.defs.build import build_definitions

__all__ = ["build_definitions", "defs"]


@dg.definitions
def defs() -> dg.Definitions:
    # A backfill runs under the location's executor, and the default one starts a process for each step.
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
