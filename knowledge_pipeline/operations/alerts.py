"""The conditions that need a person: one webhook when each starts, and one when it ends."""

import html
import logging
import os
from datetime import timedelta

import polars as pl

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.decisions import Alert
from knowledge_pipeline.model.records import Mark
from knowledge_pipeline.model.releases import Cursor
from knowledge_pipeline.operations.status import CollectionStatus, collection_status
from knowledge_pipeline.operations.strays import stray_warnings
from knowledge_pipeline.stages.index.stage import built_through
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run

_SCAN = "scan"
_log = logging.getLogger(__name__)


def heartbeat(run: Run, source: str) -> None:
    """Notes that the source was scanned. It writes only often enough to tell that scanning has not stopped."""
    tenant, now = run.settings.tenant_of(source), utc_now()
    last = run.store.mark(tenant, _SCAN, source)
    if not last or abs(now - last.at) > timedelta(minutes=run.settings.alerts.scan_stopped_after_minutes / 10):
        run.store.create()
        run.store.marks[tenant].append([Mark(stage=_SCAN, partition=source, contract="", at=now)])


def conditions(run: Run, collection: str, status: CollectionStatus) -> dict[str, str]:
    """What is wrong now, by name. The messages name no document, since they leave the system."""
    found = {}
    if status.blocked:
        found["blocked"] = "Releases are blocked: " + "; ".join(finding.reason for finding in status.blocked)
    if status.held:
        kinds = ", ".join(sorted({finding.kind for finding in status.held}))
        found["held"] = f"Changes are held for a person: {len(status.held):,} ({kinds})"
    patience = timedelta(minutes=run.settings.alerts.scan_stopped_after_minutes)
    for name, source in status.sources.items():
        if source.problem:
            found[f"source:{name}"] = f"The source {name} cannot be read in full"
        marks = (run.store.mark(run.settings.tenant_of(name), stage, name) for stage in (_SCAN, "capture"))
        scanned = max((mark.at for mark in marks if mark), default=None)
        if not scanned or run.now - scanned > patience:
            since = f"since {scanned:%Y-%m-%d %H:%M} UTC" if scanned else "yet"
            found[f"scanning:{name}"] = f"The source {name} has not been scanned {since}"
    if status.behind:
        found["behind"] = f"This machine's index is {status.behind}, and another has released {status.generation}"
    if strays := stray_warnings(run):
        found["stray"] = strays[0].rstrip(".")
    if late := _missed_target(run, collection, status):
        found["freshness"] = late
    return found


def backlog(run: Run, collection: str, status: CollectionStatus) -> pl.Series:
    """When each change was seen that waits for a release. One that alters nothing in force needs none."""
    active, released = run.active(collection), Cursor({}, 0, run.now)
    if active:
        released = active.manifest.content if status.candidate else Cursor(built_through(run, collection), 0, run.now)
    waiting = Registry.newest(run.store, collection, run.now).backlog(released, released)
    return waiting.select("observed_at").collect().to_series()


def _missed_target(run: Run, collection: str, status: CollectionStatus) -> str | None:
    minutes = run.settings.collections[collection].gates.freshness_minutes
    due = run.now - timedelta(minutes=minutes)
    if overdue := (backlog(run, collection, status) < due).sum():
        return f"Changes have waited more than {minutes:g} minutes for a release: {overdue:,}"
    # A late release is over once it is out, so it counts for as long as the target itself.
    verdicts = (
        v for v in status.verdicts if v.metrics.get("total_lag_p95_seconds", 0) > minutes * 60 and v.checked_at > due
    )
    return next((f"The last release missed a target: {verdict.summary}" for verdict in verdicts), None)


def notify(run: Run, collection: str) -> None:
    """A webhook that cannot be delivered is tried again at the next call, and fails nothing else."""
    if not (url := os.environ.get(run.settings.alerts.webhook_env)) or not run.store.id:
        return
    with run.store.objects.lock(f"alerts-{collection}"):
        sent = {alert.condition: alert.message for alert in run.store.alerts[collection].current() if alert.firing}
        now = conditions(run, collection, collection_status(run, collection))
        for name in sorted(sent.keys() ^ now.keys()):
            alert = Alert(condition=name, firing=name in now, message=now.get(name) or sent[name], at=utc_now())
            if _deliver(url, collection, alert):
                run.store.alerts[collection].append([alert])


def _deliver(url: str, collection: str, alert: Alert) -> bool:
    import httpx

    state = "firing" if alert.firing else "resolved"
    body = {
        "text": html.escape(f"[{state}] {collection}: {alert.message}.", quote=False),  # chat tools show this field
        "state": state,
        "collection": collection,
        "condition": alert.condition,
        "message": alert.message,
        "at": alert.at.isoformat(),
    }
    logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO it logs the address
    try:
        answer = httpx.post(url, json=body, timeout=10)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        _log.warning("The alert webhook was not delivered (%s). It will be tried again.", type(error).__name__)
        return False
    if not answer.is_success:
        _log.warning("The alert webhook answered %s. It will be tried again.", answer.status_code)
    return answer.is_success
