"""Copies what a scan found changed into blobs, and records a snapshot of each such path."""

import time
from collections.abc import Iterator
from contextlib import suppress
from copy import replace
from functools import partial

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.records import PURGED, Signs, Snapshot
from knowledge_pipeline.model.text import decode
from knowledge_pipeline.sources.base import Source
from knowledge_pipeline.sources.inbox.stream import Streamed
from knowledge_pipeline.sources.select import is_distant
from knowledge_pipeline.sources.settling import QUIET
from knowledge_pipeline.sources.sorting import Listed
from knowledge_pipeline.stages.capture.scan import DELETED, NAME, Purges, Scan, planned_or_new_scan, scan
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.spread import overlapped
from knowledge_pipeline.workers.stage import commit_in_batches

_MAX_SIDECAR_BYTES = 1 << 20


def capture(run: Run, name: str) -> int:
    """Returns the number of snapshots added. A source that cannot be listed is recorded as such, not raised."""
    run.store.create()
    with run.store.objects.lock(f"{NAME}-{name}"):
        found = planned_or_new_scan(run, name)
        if run.settling and run.settling.patient and run.settling.waiting:
            time.sleep(QUIET.total_seconds())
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
    purges = Purges(run, name)

    def dated(row: Snapshot) -> list[Snapshot]:
        if not (moment := times.get(row.path)):
            return [row]
        return [replace(row, event_time=min(moment, row.observed_at), modified_at=row.modified_at or moment)]

    with run.progress(f"Reading {name}", len(found.changed)) as advance:
        take = partial(_snapshot, run, name, found.source, purges)
        for snapshot in overlapped(take, found.changed, lambda listed: listed.item.size, is_distant(run.store, name)):
            if _observation(snapshot) != unchanged.get(snapshot.path):
                yield dated(snapshot)
            advance(1)
    for path in found.missing:
        yield dated(_absence(run, found, path))
    if found.marker:  # last, since recording it uses it up
        row = _snapshot(run, name, found.source, purges, Listed(found.marker, (), "the completion marker"))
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
    return replace(row, state="suspect", reason=doubt) if doubt else replace(row, reason=DELETED if declared else None)


def _observation(row: Snapshot) -> tuple[object, ...]:
    return row.state, row.reason, row.source_revision, row.format, row.raw_digest, row.sidecar


def _snapshot(run: Run, name: str, source: Source, purges: Purges, listed: Listed) -> Snapshot:
    item, now = listed.item, utc_now()
    times = [moment for part in (item, *listed.sidecars) if (moment := part.event_time or part.modified_at)]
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
    if not listed.wanted:
        return bare
    row = replace(bare, statement=listed.statement, signs=_signs(source, listed))
    try:
        row = replace(row, sidecar=_sidecar_text(source, listed))
    except SourceError as error:  # may pass, so the reason makes the next scan look again
        row = replace(row, sidecar_error=str(error), reason=row.reason or "its sidecar cannot be read")
    except ValueError as error:
        row = replace(row, sidecar_error=str(error))
    if listed.excluded:
        return row
    try:
        data = source.read(item)
    except SourceError as error:
        return replace(row, state="unreadable", reason=str(error))
    if purges.revision and purges.cover(item.path, digest := ids.bytes_digest(data)):
        return replace(bare, reason=PURGED, raw_digest=digest)
    return replace(
        row, state="present", size=len(data), raw_digest=run.store.put_blob(run.settings.tenant_of(name), data)
    )


def _signs(source: Source, listed: Listed) -> Signs | None:
    if not (listed.signs and listed.misnamed):
        return listed.signs
    if listed.misnamed.size > _MAX_SIDECAR_BYTES:  # data of the same name
        return replace(listed.signs, misnamed_sidecar=None)
    with suppress(SourceError, ValueError):
        return replace(listed.signs, misnamed_text=decode(source.read(listed.misnamed)))
    return listed.signs


def _sidecar_text(source: Source, listed: Listed) -> str | None:
    if not (sidecars := listed.sidecars):
        return None
    if listed.sidecar_error:
        raise ValueError(listed.sidecar_error)
    if len(sidecars) > 1:
        raise ValueError(f"there are two: {' and '.join(sidecar.path for sidecar in sidecars)}")
    if sidecars[0].excluded or sidecars[0].size > _MAX_SIDECAR_BYTES:
        raise ValueError(f"it is {sidecars[0].excluded or 'larger than 1 MB'}")
    return decode(source.read(sidecars[0]))
