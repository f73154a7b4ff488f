"""The candidate moves the index forward and leaves out nothing overdue.

A missed lag target alone only warns: blocking would make the index staler still.
"""

import shutil
from datetime import timedelta

import polars as pl

from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.releases import Offender
from knowledge_pipeline.store.registry import Registry

_MIN_FREE_BYTES = 1 << 30


def freshness(seen: Inspection) -> Judgement:
    now, target = utc_now(), timedelta(minutes=seen.settings.gates.freshness_minutes)
    snapshot = seen.generation.manifest.content
    served = seen.active.manifest.content.sources if seen.active else {}
    if behind := [source for source, seq in snapshot.sources.items() if seq < served.get(source, 0)]:
        offenders = [Offender(source, "is older in the candidate than in the active generation") for source in behind]
        return Judgement("failed", "the candidate is behind the active generation", "Run `kp sync --full`.", offenders)

    # Neither a first import, whose files may be years old, nor a change that waits for a person is late.
    counted = (pl.col("source").is_in([source for source, seq in served.items() if seq]), pl.col("hold").is_null())
    newest = Registry.newest(seen.run.store, seen.collection, now)
    backlog = newest.history(snapshot).filter(*counted).select("path", "observed_at").collect()
    overdue = backlog.filter(pl.col("observed_at") < now - target)
    oldest = min(backlog["observed_at"], default=now)
    metrics = {"backlog": len(backlog), "backlog_age_seconds": (now - oldest).total_seconds()}
    if len(overdue):
        offenders = [Offender(path, "has an overdue change that the candidate lacks") for path in overdue["path"]]
        return Judgement("failed", "the candidate leaves out overdue changes", "Run `kp sync`.", offenders, metrics)

    built = pl.lit(seen.generation.created_at)
    changes = seen.registry.history(seen.active.manifest.content if seen.active else None)
    lags = (
        changes.filter(*counted, pl.col("change") != "deleted")
        .select(
            "path",
            capture=pl.col("observed_at") - pl.col("event_time"),
            processing=built - pl.col("observed_at"),
            release=now - built,
            total=now - pl.col("event_time"),
        )
        .collect()
    )
    for name in lags.columns[1:] if len(lags) else ():
        seconds = lags[name].dt.total_milliseconds() / 1000
        metrics |= {f"{name}_lag_p{p}_seconds": seconds.quantile(p / 100) or 0 for p in (95, 99)}
    p95 = metrics.get("total_lag_p95_seconds", 0)
    summary = f"changes are {_duration(p95)} old at p95" if len(lags) else "nothing is overdue"
    if p95 > target.total_seconds():
        late = [Offender(path, "is later than the target") for path in lags.filter(pl.col("total") > target)["path"]]
        advice = "Sync more often, or raise `freshness_minutes`."
        return Judgement(
            "warned", f"{summary}; the target is {_duration(target.total_seconds())}", advice, late, metrics
        )
    return _readiness(seen, summary, metrics)


def _readiness(seen: Inspection, summary: str, metrics: dict[str, float]) -> Judgement:
    local = seen.run.settings.local_state
    if local.exists():
        metrics["disk_free_bytes"] = free = shutil.disk_usage(local).free
        if free < _MIN_FREE_BYTES:
            return Judgement(
                "warned", f"only {free >> 20} MB are free on {local}", "Free some disk space.", (), metrics
            )
    return Judgement("passed", summary, metrics=metrics)


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.0f} h"
    )
