"""Texts that parse, and that a later stage cannot use. Identification quarantines their files."""

from collections.abc import Iterable

import polars as pl

from knowledge_pipeline.model.clock import is_in_future, utc_now
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.parses import ParseFailure
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.workers.run import Run

_LATER = pl.col("stage") != "parse"


def garbled_finding(parse_key: str) -> str:
    """Approving it lets a text that looks garbled be served."""
    return f"garbled:{parse_key}"


def newest_rejection(run: Run, tenant: str) -> int:
    failures = run.store.quarantine[tenant]
    return (failures.scan().filter(_LATER).select(pl.max("seq")).collect().item() or 0) if failures.head() else 0


def rejections(run: Run, collection: str) -> dict[str, ParseFailure]:
    """By parse key, those that nobody has approved or asked to be tried again."""
    if not (failures := run.store.quarantine[run.settings.collections[collection].tenant].current()):
        return {}
    decided = {(d.kind, d.subject): d.decided_at for d in run.store.decisions[collection].current()}
    return {
        failure.parse_key: failure
        for failure in failures
        if failure.stage != "parse" and not is_in_future(failure.failed_at, utc_now())
        if decided.get(("retry", failure.parse_key), failure.failed_at) <= failure.failed_at
        if failure.stage != "chunk" or ("approve", garbled_finding(failure.parse_key)) not in decided
    }


def reject(run: Run, source: str, stage: str, entries: Iterable[Entry], error: ParseError) -> None:
    now = utc_now()
    failures = {
        entry.version.parse_key: ParseFailure(
            parse_key=entry.version.parse_key,
            raw_digest=entry.version.raw_digest,
            parser="",
            stage=stage,
            error_class=error.error_class,
            message=error.message,
            next_action=error.next_action,
            attempts=1,
            retry_at=None,
            first_failed_at=now,
            failed_at=now,
        )
        for entry in entries
    }
    run.work["rejected"] += run.store.quarantine[run.settings.tenant_of(source)].append(list(failures.values()))
