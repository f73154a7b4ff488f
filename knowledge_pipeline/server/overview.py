"""The operator's view of one collection: what `kp status` shows, with its lag."""

from datetime import datetime

from msgspec import Struct

from knowledge_pipeline.operations.alerts import backlog, conditions
from knowledge_pipeline.operations.status import CollectionStatus, collection_status
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.restrictions import outstanding
from knowledge_pipeline.workers.run import Run


class Overview(Struct, frozen=True, kw_only=True):
    """The state of a collection at `as_of`."""

    as_of: datetime
    status: CollectionStatus
    alerts: dict[str, str]
    released_at: datetime | None
    backlog: int  # changes that were seen, are not released, and wait for no person
    backlog_age_seconds: float
    freshness_target_seconds: float
    outstanding_restrictions: int


def overview(run: Run, collection: str) -> Overview:
    status, active = collection_status(run, collection), run.active(collection)
    generations, registry = run.generations(collection), Registry.newest(run.store, collection, run.now)
    waiting = backlog(run, collection, status)
    release = generations.last_published()
    return Overview(
        as_of=run.now,
        status=status,
        alerts=conditions(run, collection, status),
        released_at=release.at if release else None,
        backlog=len(waiting),
        backlog_age_seconds=max(0, (run.now - min(waiting, default=run.now)).total_seconds()),
        freshness_target_seconds=run.settings.collections[collection].gates.freshness_minutes * 60,
        outstanding_restrictions=len(outstanding(generations, active, registry)) if active else 0,
    )
