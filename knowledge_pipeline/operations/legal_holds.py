"""Legal holds, which keep documents from being purged."""

from collections.abc import Callable

import polars as pl

from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.operations.decisions import decision
from knowledge_pipeline.operations.subjects import find_objects
from knowledge_pipeline.operations.tenants import whole_registry
from knowledge_pipeline.workers.run import Run


def legal_hold(run: Run, collection: str, name: str, reason: str = "", *, lift: bool = False) -> list[Registration]:
    rows = find_objects(whole_registry(run, collection), name, globs=True)
    holds = {
        row.document_id: decision(
            "legal_hold", row.document_id, reason, lifted=lift, document_id=row.document_id, path=row.path
        )
        for row in rows
    }
    run.store.decisions[collection].append(list(holds.values()))
    return rows


def under_hold(run: Run, collection: str) -> Callable[[Registration], bool]:
    """A hold that was placed in any collection counts, since a source may move between them."""
    classes = run.settings.collections[collection].classes
    holds = [d for part in run.store.decisions.partitions() for d in part.current(pl.col("kind") == "legal_hold")]
    held = {d.subject: not d.lifted for d in sorted(holds, key=lambda d: d.decided_at)}
    return lambda row: (
        held.get(row.document_id) or (row.business_class in classes and classes[row.business_class].legal_hold)
    )
