"""Which deleted documents are purged, and when. A purge cannot be undone, so it does not trust a clock that jumps."""

from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.records import PURGED
from knowledge_pipeline.operations.legal_holds import under_hold
from knowledge_pipeline.operations.tenants import whole_registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_NEVER_DAYS = 365_000
_JUMP, _CONFIRMED_AFTER = timedelta(days=8), timedelta(hours=12)  # a weekly sync is no jump


class Doomed(Struct, frozen=True):
    document_id: str
    source: str
    path: str
    purge_at: datetime


class Retention(NamedTuple):
    coming: list[Doomed]  # all of them, the soonest first
    due: list[Doomed]
    jumped_from: datetime | None = None  # the last time before a jump, if that keeps any from being due

    @property
    def finding(self) -> str | None:
        return f"retention:{self.jumped_from.isoformat()}" if self.jumped_from else None


def retention(run: Run, collection: str) -> Retention:
    registry, days = whole_registry(run, collection), run.settings.retention.purge_deleted_after_days
    deleted = registry.objects(pl.col("state") == "deleted", pl.col("reason").ne_missing(PURGED))
    if days > _NEVER_DAYS or (documents := deleted.select("document_id").collect().to_series()).is_empty():
        return Retention([], [])
    # A deletion is no older than any row before it, whatever the clock said then.
    times = registry.history().sort("seq").with_columns(at=pl.col("recorded_at").cum_max().over("source"))
    deleted_at = dict(
        times.filter(among("document_id", documents)).group_by("document_id").agg(pl.max("at")).collect().rows()
    )
    on_hold = under_hold(run, collection)
    coming = [
        Doomed(key, rows[-1].source, rows[-1].path, deleted_at[key] + timedelta(days=days))
        for key, rows in registry.documents(documents).items()
        if all(row.state == "deleted" and not on_hold(row) for row in rows)
    ]
    coming.sort(key=lambda doomed: (doomed.purge_at, doomed.path))
    due = [doomed for doomed in coming if doomed.purge_at <= run.now]
    if due and (last := _before_a_jump(run, collection)) and last < due[-1].purge_at:
        held = Retention(coming, [doomed for doomed in due if doomed.purge_at <= last], last)
        if not registry.approved(held.finding or ""):
            return held
    return Retention(coming, due)


def _before_a_jump(run: Run, collection: str) -> datetime | None:
    """A long pause looks the same. Either is believed once the clock has kept to the new time for some hours."""
    marks = run.store.marks[run.settings.collections[collection].tenant].scan()
    last: datetime | None = (
        marks.filter(pl.col("at") <= run.now - _CONFIRMED_AFTER).select(pl.max("at")).collect().item()
    )
    return last if last and run.now - last > _JUMP else None
