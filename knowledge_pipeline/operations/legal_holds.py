"""Legal holds, which keep documents from being purged."""

from collections.abc import Callable
from datetime import datetime

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.operations.deciding import decision
from knowledge_pipeline.operations.subjects import find_with_place
from knowledge_pipeline.operations.tenants import whole_registry
from knowledge_pipeline.store.registry import AT_SOURCE
from knowledge_pipeline.workers.run import Run


def legal_hold(run: Run, collection: str, name: str, reason: str = "", *, lift: bool = False) -> list[Registration]:
    rows, place = find_with_place(whole_registry(run, collection), name)
    holds = {
        row.document_id: decision(
            "legal_hold", row.document_id, reason, lifted=lift, document_id=row.document_id, path=row.path
        )
        for row in rows
    }
    of_place = [decision("legal_hold", ids.digest(place), reason, lifted=lift, **place)] if place else []
    run.store.decisions[collection].append([*holds.values(), *of_place])
    return rows


def under_hold(run: Run, collection: str) -> Callable[[Registration], bool]:
    """A hold outlasts a move out of its folder or its class, until a person lifts it.

    One that was placed in any collection counts, since a source may move between them.
    """
    settings, registry = run.settings.collections[collection], whole_registry(run, collection)
    made = [d for part in run.store.decisions.partitions() for d in part.current(pl.col("kind") == "legal_hold")]
    holds = {d.subject: d for d in sorted(made, key=lambda d: d.seq)}
    own = {d.subject for d in registry.decisions if d.kind == "legal_hold"}
    places = [d for d in holds.values() if d.pattern and not d.lifted and (d.source or d.subject in own)]
    visitors = registry.visitors(places)
    # A hold follows its folder to a new name: one that has got its files, while the old one is empty.
    moves = {(d, row.source, *move) for d, row, move in registry.moved_from_places(list(holds.values()))}
    for d, source, old, new in moves:
        here = pl.col("source") == source
        if not registry.read(here, AT_SOURCE, pl.col("path").str.starts_with(old)):
            later = registry.history().filter(
                here, pl.col("path").str.starts_with(new), pl.col("recorded_at") >= d.decided_at
            )
            visitors.setdefault(d.subject, set()).update(later.select("document_id").collect().to_series())
    classed = registry.history().group_by("document_id", "business_class").agg(pl.max("recorded_at")).drop_nulls()
    held_at: dict[str, datetime] = {}
    for document_id, name, at in classed.sort("recorded_at").collect().iter_rows():
        held_at |= {document_id: at} if settings.of_class(name).legal_hold else {}

    def is_held(row: Registration) -> bool:
        last = holds.get(row.document_id)
        if (last and not last.lifted) or settings.of_class(row.business_class).legal_hold:
            return True
        if row.document_id in held_at and not (last and last.decided_at > held_at[row.document_id]):
            return True
        covering = (
            d for d in places if d.covers(row.source, row.path) or row.document_id in visitors.get(d.subject, ())
        )
        return any(not (last and last.seq > d.seq) for d in covering)

    return is_held
