"""Observes a source: copies new bytes into blobs and records what each path holds. It decides nothing."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.formats import parser_contracts
from knowledge_pipeline.model.records import Mark, Snapshot
from knowledge_pipeline.model.text import decode
from knowledge_pipeline.sources.base import Listing, Source, SourceObject
from knowledge_pipeline.sources.inbox.stream import Streamed
from knowledge_pipeline.sources.select import open_source
from knowledge_pipeline.sources.sorting import Listed, sort_out
from knowledge_pipeline.store.catalog import blob_key
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import commit_in_batches

NAME = "capture"
PURGED = "purged"
_DELETED = "the source says that it was deleted"
_MAX_SIDECAR_BYTES = 1 << 20
_SCAN_HOLDS_FOR = timedelta(seconds=10)
_RETRY_UNREADABLE_AFTER = timedelta(minutes=1)


class Scan(NamedTuple):
    """How a listing differs from the last snapshots. Making one reads no document and writes nothing."""

    source: Source
    listing: Listing
    changed: list[Listed]
    missing: list[str]
    marker: SourceObject | None  # of an export that has been completed since the last scan
    mark: Mark  # what capture leaves, but for its cursor
    pending: bool
    against: tuple[object, ...]  # the state of the tables that it was compared with
    ended_at: datetime

    @property
    def problem(self) -> str | None:
        """Why absence proves nothing."""
        return self.mark.problem


class _Known(NamedTuple):
    """The columns of a path's last snapshot that tell whether it needs another."""

    state: str
    source_revision: str | None
    format: str | None
    reason: str | None
    raw_digest: str | None
    observed_at: datetime


class _Purges:
    def __init__(self, run: Run, name: str) -> None:
        decisions = run.store.decisions[run.settings.sources[name].collection].current(pl.col("kind") == "purge")
        standing = [decision for decision in decisions if not decision.lifted]
        self._objects, self._tenant = run.store.objects, run.settings.tenant_of(name)
        self._digests = {decision.raw_digest for decision in standing}
        self._places = {(decision.path, decision.raw_digest) for decision in standing if decision.source == name}
        self.revision = max((decision.seq for decision in decisions), default=0)

    def cover(self, path: str, digest: str | None) -> bool:
        """Purged bytes that are still stored are another document's too, and that one goes on serving."""
        if not digest or digest not in self._digests:
            return False
        return (path, digest) in self._places or not self._objects.exists(blob_key(self._tenant, digest))


def scan(run: Run, name: str) -> Scan:
    settings, max_mb, against = run.settings.sources[name], run.settings.parsing.max_file_mb, _state(run, name)
    source, purges = open_source(run.store, name), _Purges(run, name)
    last = run.store.mark(run.settings.tenant_of(name), NAME, name)
    contract = ids.record_digest((settings, max_mb, sorted(parser_contracts()), purges.revision))
    snapshots = run.store.snapshots[run.store.place_of(name)]
    intact = last is not None and (last.contract, last.cursors["snapshots"]) == (contract, snapshots.head())
    listing, within = _list(run, name, source, last if intact else None)
    paths = [] if within is None else [among("path", within | {item.path for item in listing.objects})]
    rows = snapshots.latest(*paths).select("path", *_Known._fields).collect()
    known = {path: _Known(*rest) for path, *rest in rows.iter_rows()}

    marker, unfinished = _completion(settings.completion_marker, listing, known)
    changed = [
        listed
        for listed in sort_out(listing.objects, settings, max_mb)
        if not _is_recorded(run, listed, known.pop(listed.item.path, None), purges)
        and listed.item.path != settings.completion_marker
    ]
    known.pop(settings.completion_marker, None)
    problem = "; ".join(listing.problems[:3]) or None
    if any(row.state not in ("absent", "excluded") and path not in listing.deleted for path, row in known.items()):
        problem = problem or unfinished
    noted = ("absent", "suspect", "excluded") if problem or unfinished else ("absent",)
    missing = [
        p for p, row in known.items() if (row.reason != _DELETED if p in listing.deleted else row.state not in noted)
    ]

    due_at = run.now + timedelta(minutes=settings.list_every_minutes) if settings.list_every_minutes else None
    due_at = last.due_at if last and within is not None else due_at
    mark = Mark(stage=NAME, partition=name, contract=contract, due_at=due_at, problem=problem, at=run.now)
    unmarked = not (last and intact) or last.problem != problem or bool(last.due_at and last.due_at <= run.now)
    unread = isinstance(source, Streamed) and source.stream.rows
    pending = bool(changed or missing or marker or unread or unmarked)
    return Scan(source, listing, changed, missing, marker, mark, pending, against, utc_now())


def _state(run: Run, name: str) -> tuple[object, ...]:
    store, tenant, place = run.store, run.settings.tenant_of(name), run.store.place_of(name)
    decisions = store.decisions[run.settings.sources[name].collection]
    return store.mark(tenant, NAME, name), store.snapshots[place].head(), store.events[place].head(), decisions.head()


def _list(run: Run, name: str, source: Source, last: Mark | None) -> tuple[Listing, set[str] | None]:
    """All objects and None or, where events tell what has changed, just those and the paths whose absence counts."""
    try:
        if (
            isinstance(source, Streamed)
            and last
            and not (run.full or last.problem or (last.due_at or run.now) < run.now)
        ):
            snapshots = run.store.snapshots[run.store.place_of(name)].latest()
            unsettled = snapshots.filter(pl.col("reason").is_not_null(), ~among("state", ("excluded", "absent")))
            if unsettled.select("path").collect().is_empty() and (changes := source.list_changes()):
                return changes
        return source.list(), None
    except SourceError as error:
        return Listing([], (str(error),)), None


def _is_recorded(run: Run, listed: Listed, known: _Known | None, purges: _Purges) -> bool:
    if known is None:
        return False
    if listed.excluded:
        return (known.state, known.reason) == ("excluded", listed.excluded)
    if purges.cover(listed.item.path, known.raw_digest):
        settled = known.reason == PURGED
    elif known.reason and known.state in ("present", "unreadable"):
        settled = run.now - known.observed_at < _RETRY_UNREADABLE_AFTER
    else:
        settled = known.state == "present"
    return settled and (known.source_revision, known.format) == (listed.revision, listed.format) and not run.full


def _completion(name: str | None, listing: Listing, known: dict[str, _Known]) -> tuple[SourceObject | None, str | None]:
    """A marker vouches for one scan, if it was written last. Else this says why the export may be unfinished."""
    if not name:
        return None, None
    marker = next((item for item in listing.objects if item.path == name), None)
    if not marker:
        return None, f"files are missing, and so is the completion marker {name}"
    written = marker.modified_at
    overtaken = written and any(item.modified_at and item.modified_at > written for item in listing.objects)
    if overtaken or listing.problems or (name in known and known[name].source_revision == marker.revision):
        return None, f"files are missing, and the completion marker {name} has not been written since"
    return marker, None


def capture(run: Run, name: str) -> int:
    """Returns the number of snapshots added. A source that cannot be listed is recorded as such, not raised."""
    run.store.create()
    with run.store.objects.lock(f"{NAME}-{name}"):
        found: Scan | None = run.scans.pop(name, None)
        if not (found and found.against == _state(run, name) and utc_now() - found.ended_at < _SCAN_HOLDS_FOR):
            found = scan(run, name)
        if not found.pending:
            return 0
        snapshots = run.store.snapshots[run.store.place_of(name)]
        added = commit_in_batches(snapshots, _observe(run, name, found), lambda row: 500 + len(row.sidecar or ""))
        if isinstance(found.source, Streamed):  # after the snapshots, so that a run that dies reads the events again
            found.source.stream.acknowledge()
        mark = replace(found.mark, cursors={"snapshots": snapshots.head()}, at=utc_now())
        run.store.marks[run.settings.tenant_of(name)].append([mark])
        return added


def _observe(run: Run, name: str, found: Scan) -> Iterator[list[Snapshot]]:
    paths = {listed.item.path for listed in found.changed}
    earlier = run.store.snapshots[run.store.place_of(name)].current(among("path", paths)) if run.full else []
    unchanged = {row.path: _observation(row) for row in earlier}
    times = found.listing.times(paths.union(found.missing)) if found.listing.times else {}
    purges = _Purges(run, name)

    def dated(row: Snapshot) -> list[Snapshot]:
        if not (moment := times.get(row.path)):
            return [row]
        return [replace(row, event_time=min(moment, row.observed_at), modified_at=row.modified_at or moment)]

    with run.progress(f"Reading {name}", len(found.changed)) as advance:
        for listed in found.changed:
            snapshot = _snapshot(run, name, found.source, listed, purges)
            if _observation(snapshot) != unchanged.get(snapshot.path):
                yield dated(snapshot)
            advance(1)
    for path in found.missing:
        yield dated(_absence(run, found, path))
    if found.marker:  # last, since recording it uses it up
        row = _snapshot(run, name, found.source, Listed(found.marker, (), "the completion marker"), purges)
        yield [replace(row, source_revision=found.marker.revision)]


def _absence(run: Run, found: Scan, path: str) -> Snapshot:
    now, declared = utc_now(), path in found.listing.deleted
    doubt = None if declared else found.problem
    try:
        if not doubt and found.source.exists(path):
            doubt = "it is there, though the listing lacked it"
    except SourceError as error:
        doubt = str(error)
    row = Snapshot(path=path, state="absent", event_time=now, observed_at=now, run_id=run.id)
    return replace(row, state="suspect", reason=doubt) if doubt else replace(row, reason=_DELETED if declared else None)


def _observation(row: Snapshot) -> tuple[object, ...]:
    return row.state, row.reason, row.source_revision, row.format, row.raw_digest, row.sidecar


def _snapshot(run: Run, name: str, source: Source, listed: Listed, purges: _Purges) -> Snapshot:
    item, now = listed.item, utc_now()
    times = [time for part in (item, *listed.sidecars) if (time := part.event_time or part.modified_at)]
    bare = Snapshot(
        path=item.path,
        state="excluded",
        reason=listed.excluded,
        source_revision=listed.revision,
        native_id=item.native_id,
        format=listed.format,
        size=item.size,
        modified_at=item.modified_at,
        event_time=min(now, max(times, default=now)),
        observed_at=now,
        run_id=run.id,
    )
    if listed.excluded:
        return bare
    row = replace(bare, statement=listed.statement)
    try:
        row = replace(row, sidecar=_sidecar_text(source, listed.sidecars))
    except SourceError as error:  # may pass, so the reason makes the next scan look again
        row = replace(row, sidecar_error=str(error), reason="its sidecar cannot be read")
    except ValueError as error:
        row = replace(row, sidecar_error=str(error))
    try:
        data = source.read(item)
    except SourceError as error:
        return replace(row, state="unreadable", reason=str(error))
    if purges.revision and purges.cover(item.path, digest := ids.bytes_digest(data)):
        return replace(bare, reason=PURGED, raw_digest=digest)
    return replace(
        row, state="present", size=len(data), raw_digest=run.store.put_blob(run.settings.tenant_of(name), data)
    )


def _sidecar_text(source: Source, sidecars: tuple[SourceObject, ...]) -> str | None:
    if not sidecars:
        return None
    if len(sidecars) > 1:
        raise ValueError(f"there are two: {' and '.join(sidecar.path for sidecar in sidecars)}")
    if sidecars[0].excluded or sidecars[0].size > _MAX_SIDECAR_BYTES:
        raise ValueError(f"it is {sidecars[0].excluded or 'larger than 1 MB'}")
    return decode(source.read(sidecars[0]))
