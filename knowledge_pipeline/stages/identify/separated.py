"""Finds the renames that a person has taken back with `kp relate separate NEW OLD`."""

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.registry import Registry


def rename_subject(last_before: Registration) -> str:
    """Binds a decision to one rename, by the object's last row at the path that it left."""
    return ids.digest("rename", last_before.source_object_id, last_before.seq)


def history_of(registry: Registry, object_id: str) -> list[Registration]:
    rows = registry.history().filter(pl.col("source_object_id") == pl.lit(object_id))
    return from_frame(Registration, rows.sort("seq").collect())


def separated(registry: Registry) -> dict[str, Registration]:
    """For each object that has yet to be put back, its last row before the rename."""
    found = {}
    for d in registry.decisions:
        if d.source_object_id and d.source_object_id == d.other_source_object_id and not d.lifted:
            rows = [row for row in history_of(registry, d.source_object_id) if row.path == d.path]
            if rows and rename_subject(rows[-1]) == d.subject:
                found[d.source_object_id] = rows[-1]
    return found
