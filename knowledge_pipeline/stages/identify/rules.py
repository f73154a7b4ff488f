"""Finds the rules that match nothing. A misspelt one leaves its files with the source's default access."""

import polars as pl

from knowledge_pipeline.model.globs import covers
from knowledge_pipeline.workers.run import Run


def rules_without_match(run: Run, source: str) -> list[str]:
    """The `match` of each rule that no captured file meets. Empty until the source has been seen to hold something."""
    if not (patterns := dict.fromkeys(rule.match for rule in run.settings.sources[source].rules)):
        return []
    snapshots = run.store.snapshots[run.store.place_of(source)].latest()
    paths = snapshots.filter(pl.col("state") != "absent").select("path").collect().to_series().to_list()
    return [pattern for pattern in patterns if paths and not any(covers(path, [pattern]) for path in paths)]
