"""The candidate moves the index forward and leaves out nothing overdue.

A missed lag target alone only warns: blocking would make the index staler still.
"""

import shutil
from datetime import datetime, timedelta

import polars as pl

from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.releases import Cursor, GateStatus, Offender
from knowledge_pipeline.sources.inbox import set_aside
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.registry import Registry

EMBEDDED_LIMIT = 1_000_000  # each query compares its vector with every row
_MIN_FREE_BYTES = 1 << 30
_ROLLBACK_SAMPLE = 16


def freshness(seen: Inspection) -> Judgement:
    now, target = utc_now(), timedelta(minutes=seen.settings.gates.freshness_minutes)
    snapshot = seen.generation.manifest.content
    served = seen.active.manifest.content if seen.active else Cursor({}, 0, now)
    if behind := [source for source, seq in snapshot.sources.items() if seq < served.sources.get(source, 0)]:
        offenders = [Offender(source, "is older in the candidate than in the active generation") for source in behind]
        return Judgement("failed", "the candidate is behind the active generation", "Run `kp sync --full`.", offenders)

    newest = Registry.newest(seen.run.store, seen.collection, now)
    backlog = newest.backlog(snapshot, served).select("path", "observed_at").collect()
    oldest = min(backlog["observed_at"], default=now)
    metrics = {"backlog": len(backlog), "backlog_age_seconds": (now - oldest).total_seconds()}
    if overdue := backlog.filter(pl.col("observed_at") < now - target)["path"].to_list():
        offenders = [Offender(path, "has an overdue change that the candidate lacks") for path in overdue]
        return Judgement("failed", "the candidate leaves out overdue changes", "Run `kp sync`.", offenders, metrics)

    parts = [_lag(seen, served, now, target), _poison_events(seen), _disk(seen), _rollback_readiness(seen)]
    for part in parts:
        metrics |= part.metrics
    if not (warnings := [part for part in parts if part.status == "warned"]):
        return parts[0]._replace(metrics=metrics)
    summary, advice = "; ".join(part.summary for part in warnings), " ".join(part.next_action for part in warnings)
    return Judgement("warned", summary, advice, [named for part in warnings for named in part.offenders], metrics)


def _lag(seen: Inspection, served: Cursor, now: datetime, target: timedelta) -> Judgement:
    built = pl.lit(seen.generation.created_at)
    changes = seen.registry.backlog(served, served)
    lags = changes.select(
        "path",
        capture=pl.col("observed_at") - pl.col("event_time"),
        processing=built - pl.col("observed_at"),
        release=now - built,
        total=now - pl.col("event_time"),
    ).collect()
    if lags.is_empty():
        return Judgement("passed", "nothing is overdue")
    metrics = {
        f"{name}_lag_p{share}_seconds": max(0, lags[name].dt.total_milliseconds().quantile(share / 100) or 0) / 1000
        for name in lags.columns[1:]
        for share in (95, 99)
    }
    summary = f"changes are {_duration(metrics['total_lag_p95_seconds'])} old at p95"
    if metrics["total_lag_p95_seconds"] <= target.total_seconds():
        return Judgement("passed", summary, metrics=metrics)
    late = [Offender(path, "is later than the target") for path in lags.filter(pl.col("total") > target)["path"]]
    advice = "Sync more often, or raise `freshness_minutes`."
    return Judgement(
        "warned", f"{summary}, and the target is {_duration(target.total_seconds())}", advice, late, metrics
    )


def _poison_events(seen: Inspection) -> Judgement:
    events = [
        event for source in seen.run.settings.sources_of(seen.collection) for event in set_aside(seen.run.store, source)
    ]
    offenders = [Offender(f"{event.file}, line {event.line}", "is set aside") for event in events]
    summary, advice = f"events set aside: {len(events):,}", "`kp status` says why. Send them again, corrected."
    return Judgement("warned" if events else "passed", summary, advice, offenders, {"poison_events": len(events)})


def _disk(seen: Inspection) -> Judgement:
    local = seen.run.settings.local_state
    free = shutil.disk_usage(local if local.exists() else local.parent).free
    if seen.run.settings.index == "embedded" and seen.generation.chunks > EMBEDDED_LIMIT:
        summary = f"the embedded engine is meant for up to {EMBEDDED_LIMIT:,} chunks"
        return Judgement("warned", summary, "Set `index` to OpenSearch.", (), {"disk_free_bytes": free})
    status: GateStatus = "warned" if free < _MIN_FREE_BYTES else "passed"
    return Judgement(
        status, f"{free >> 20:,} MB of disk are free", "Free some disk space.", (), {"disk_free_bytes": free}
    )


def _rollback_readiness(seen: Inspection) -> Judgement:
    """A rollback reads the tables, which must still hold what the changed documents were."""
    if not seen.active:
        return Judgement("passed", "")
    content = Content(seen.run.store, seen.active.manifest.contracts)
    entries = list(seen.generations.entries(seen.active, list(seen.changed)[:_ROLLBACK_SAMPLE]).values())
    try:
        kept = {row.document_id for batch in content.batches(entries) for row in batch.rows}
    except PipelineError:
        kept = set()
    lost = [
        Offender(e.path, "cannot be rolled back") for e in entries if e.version.characters and e.document_id not in kept
    ]
    summary, advice = f"the tables lack parts of {seen.active.generation}", "`kp verify` shows what is missing."
    return Judgement("warned" if lost else "passed", summary, advice, lost, {"rollback_ready": not lost})


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
