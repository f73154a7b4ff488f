"""Records what a person decides. A decision binds to its finding, so it outlives generations."""

from collections.abc import Sequence

import polars as pl

from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.model.releases import GATES
from knowledge_pipeline.operations.deciding import decision
from knowledge_pipeline.operations.status import Finding, collection_status
from knowledge_pipeline.settings import matches
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.rejections import garbled_finding, rejections
from knowledge_pipeline.workers.run import Run

_KINDS = (*GATES, "deletion", "access", "order", "quarantine", "garbled", "retention", "rollback", "model")


def approve(
    run: Run, collection: str, globs: Sequence[str], kinds: Sequence[str], reason: str, cause: str = ""
) -> list[Finding]:
    """Approves the open findings that match. With no glob and no kind, those that hold something up."""
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise UsageError(f"Unknown kind {unknown[0]!r}. {suggest(unknown[0], _KINDS)}")
    status = collection_status(run, collection)
    findings = status.blocked + status.held + (status.quarantined if globs or cause or "quarantine" in kinds else [])
    if "garbled" in kinds:
        findings += _garbled(run, collection)
    chosen = [
        finding
        for finding in findings
        if (not kinds or finding.kind in kinds) and (not globs or (finding.path and matches(finding.path, globs)))
        if cause.casefold() in finding.reason.casefold()
        if kinds or finding.kind != "retention"  # it cannot be undone, so it must be named
    ]
    if chosen and not any(finding.id for finding in chosen):
        raise UsageError(f"That cannot be approved: {chosen[0].reason}. {chosen[0].next_action}")
    chosen = [finding for finding in chosen if finding.id]
    if not reason.strip() and any(finding.kind in GATES for finding in chosen):
        raise UsageError('Overriding a gate needs a reason: add --reason "...".')
    rows = [decision("approve", f.id, reason, source=f.source, path=f.path) for f in chosen if f.id]
    run.store.decisions[collection].append(rows)
    return chosen


def _garbled(run: Run, collection: str) -> list[Finding]:
    keys = {failure.raw_digest: key for key, failure in rejections(run, collection).items() if failure.stage == "chunk"}
    rows = Registry.newest(run.store, collection, run.now).read(pl.col("state") == "quarantined")
    return [
        Finding(kind="garbled", id=garbled_finding(key), source=row.source, path=row.path, reason=row.reason or "")
        for row in rows
        if (key := keys.get(row.raw_digest or ""))
    ]


def retry(run: Run, collection: str, globs: Sequence[str], reason: str, cause: str = "") -> list[str]:
    """Has the next sync parse the matching quarantined files again. Returns their paths."""
    tenant, rows = run.settings.collections[collection].tenant, []
    for row in Registry.newest(run.store, collection, run.now).read(pl.col("state") == "quarantined"):
        if (not globs or matches(row.path, globs)) and cause.casefold() in (row.reason or "").casefold():
            for snapshot in run.store.snapshots[tenant, row.source].current(pl.col("path") == pl.lit(row.path)):
                if key := snapshot.parse_key(tenant):
                    rows.append(decision("retry", key, reason, source=row.source, path=row.path))
    run.store.decisions[collection].append(list({row.subject: row for row in rows}.values()))
    return [row.path for row in rows if row.path]
