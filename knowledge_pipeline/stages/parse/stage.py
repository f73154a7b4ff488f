"""Parses each new blob once, in workers, into a canonical document or a quarantine record."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.canonical import Parsed, language_of
from knowledge_pipeline.model.clock import is_in_future, utc_now
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import notice_ocr_data, parser_contracts
from knowledge_pipeline.model.parses import CanonicalDocument, ParseFailure
from knowledge_pipeline.model.records import Snapshot
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.stages.parse.attempts import Attempt, try_all
from knowledge_pipeline.stages.parse.ocr import QUICK_PAGES, LongScan
from knowledge_pipeline.stages.parse.worker import parse_task
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.pool import kept_worker
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window, commit_in_batches

MAX_ATTEMPTS = 3
_FIRST_RETRY_AFTER = timedelta(minutes=1)


def warm_up(settings: Settings) -> None:
    """Starts the worker that reads a small change, and does not wait for it."""
    if not settings.ray:
        kept_worker(settings.parsing.max_memory_mb).schedule(parse_task, [b"---\ntitle: a\n---\na", "markdown", 0])


def _inputs(run: Run, source: str) -> Inputs | None:
    # Only finished scans count: half of one would show a renamed file's arrival without its departure.
    if not (captured := run.store.mark(run.settings.tenant_of(source), "capture", source)):
        return None
    notice_ocr_data()
    decisions = run.store.decisions[run.settings.sources[source].collection].head()
    return Inputs(ids.digest(parser_contracts()), {**captured.cursors, "decisions": decisions})


def _work(run: Run, source: str, window: Window) -> Done:
    tenant = run.settings.tenant_of(source)
    snapshots = run.store.snapshots[tenant, source]
    failures = {failure.parse_key: failure for failure in run.store.quarantine[tenant].current()}
    failed_before = among("raw_digest", {failure.raw_digest for failure in failures.values()})
    fresh = pl.col("seq") > window.of("snapshots")["after"]
    rows = snapshots.latest(until=window.until["snapshots"]).filter(fresh | failed_before, state="present")
    wanted = {key: row for row in snapshots.read(rows) if (key := row.parse_key(tenant))}
    parsed = run.store.canonical[tenant].having(set(wanted)).select("parse_key")
    for key in parsed.collect().to_series():
        del wanted[key]
    decisions = run.store.decisions[run.settings.sources[source].collection].current(pl.col("kind") == "retry")
    asked = {decision.subject: decision.decided_at for decision in decisions}

    def is_due(failure: ParseFailure) -> bool:
        retried = failure.parse_key in asked and asked[failure.parse_key] > failure.failed_at
        waited = failure.retry_at is not None and failure.retry_at <= run.now
        return retried or waited or is_in_future(failure.failed_at, utc_now())

    due = {key: row for key, row in wanted.items() if key not in failures or is_due(failures[key])}
    earlier = {key: failures.pop(key) for key in due if key in failures}
    documents = _parse_all(run, source, due, earlier, failures)
    added = commit_in_batches(run.store.canonical[tenant], documents, lambda row: 1000 + 3 * row.characters)
    run.store.quarantine[tenant].append([failures[key] for key in due if key in failures])
    retries = [moment for key in wanted if key in failures and (moment := failures[key].retry_at)]
    return Done(added, min(retries, default=None))


def _parse_all(
    run: Run, source: str, due: dict[str, Snapshot], earlier: dict[str, ParseFailure], failures: dict[str, ParseFailure]
) -> Iterator[list[CanonicalDocument]]:
    """Yields what parses, and adds the rest to `failures`."""
    if not due:
        return
    with run.progress(f"Parsing {source}", len(due)) as advance:
        for key, outcome in _outcomes(run, run.settings.tenant_of(source), due):
            if isinstance(outcome, ParseError):
                failures[key] = _failure(key, due[key], outcome, earlier.get(key))
            else:
                yield [_canonical(run, key, due[key], outcome)]
                run.work["parsed"] += 1
            advance(1)


def _outcomes(run: Run, tenant: str, due: dict[str, Snapshot]) -> Iterator[tuple[str, Parsed | ParseError]]:
    """Long scans come last, each with every core of a machine and with time in proportion to its pages."""
    timeout, long_scans = run.settings.parsing.timeout_seconds, {}
    attempts = {
        key: Attempt(tenant, row.raw_digest or "", row.size, row.format or "", timeout) for key, row in due.items()
    }
    for key, outcome in try_all(run.store, parse_task, attempts):
        if isinstance(outcome, LongScan):
            long_scans[key] = attempts[key]._replace(timeout=timeout * (1 + outcome.pages / QUICK_PAGES))
        else:
            yield key, outcome
    for key, outcome in try_all(run.store, parse_task, long_scans, long=True) if long_scans else ():
        assert not isinstance(outcome, LongScan)
        yield key, outcome


def _canonical(run: Run, key: str, snapshot: Snapshot, parsed: Parsed) -> CanonicalDocument:
    assert snapshot.raw_digest and snapshot.format
    text = "\n".join(element.text for element in parsed.elements)
    # The name of a sheet or of an attachment's section is no title for the file.
    own = (element for element in parsed.elements[:3] if not (element.place.sheet or element.place.attachment))
    return CanonicalDocument(
        parse_key=key,
        raw_digest=snapshot.raw_digest,
        format=snapshot.format,
        parser=parser_contracts()[snapshot.format],
        canonical_digest=ids.record_digest(parsed),
        text_digest=ids.text_digest(" ".join(text.split())),
        title=parsed.title,
        first_heading=next((element.text for element in own if element.kind == "heading"), ""),
        tags=parsed.tags,
        language=language_of(text[:20_000]),
        characters=len(text),
        elements=parsed.elements,
        processed_at=utc_now(),
        run_id=run.id,
    )


def _failure(key: str, snapshot: Snapshot, error: ParseError, earlier: ParseFailure | None) -> ParseFailure:
    assert snapshot.raw_digest and snapshot.format
    now, attempts = utc_now(), earlier.attempts + 1 if earlier else 1
    return ParseFailure(
        parse_key=key,
        raw_digest=snapshot.raw_digest,
        parser=parser_contracts()[snapshot.format],
        stage="parse",
        error_class=error.error_class,
        message=error.message,
        next_action=error.next_action,
        attempts=attempts,
        retry_at=now + _FIRST_RETRY_AFTER * attempts**2 if error.retryable and attempts < MAX_ATTEMPTS else None,
        first_failed_at=earlier.first_failed_at if earlier else now,
        failed_at=now,
    )


PARSE = Stage("parse", _inputs, _work)
