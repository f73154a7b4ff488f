"""Observes a source: copies new bytes into blobs and records what each path holds. It decides nothing."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.formats import format_of
from knowledge_pipeline.model.metadata import SIDECAR_SUFFIX
from knowledge_pipeline.model.records import Mark, Snapshot
from knowledge_pipeline.model.text import decode
from knowledge_pipeline.settings import SourceSettings, matches
from knowledge_pipeline.sources.base import Listing, Source, SourceObject
from knowledge_pipeline.sources.select import open_source
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import commit_in_batches

NAME = "capture"
_MAX_SIDECAR_BYTES = 1 << 20
_RETRY_UNREADABLE_AFTER = timedelta(minutes=1)


class Listed(NamedTuple):
    item: SourceObject
    sidecars: tuple[SourceObject, ...]
    excluded: str | None
    format: str | None = None

    @property
    def revision(self) -> str | None:
        return None if self.excluded else "+".join(part.revision for part in (self.item, *self.sidecars))


class Scan(NamedTuple):
    """How a listing differs from the last snapshots. Making one reads no document and writes nothing."""

    source: Source
    changed: list[Listed]
    missing: list[str]
    problem: str | None
    pending: bool


def scan(run: Run, name: str) -> Scan:
    source = open_source(run.store, name)
    try:
        listing = source.list()
    except SourceError as error:
        listing = Listing([], (str(error),))
    problem = "; ".join(listing.problems[:3]) or None
    snapshots = run.store.snapshots[run.store.place_of(name)]
    columns = ("path", "state", "source_revision", "format", "reason", "observed_at")
    known = {path: rest for path, *rest in snapshots.latest().select(columns).collect().iter_rows()}
    changed = []
    for listed in _pair_and_sort_out(listing.objects, run.settings.sources[name], run.settings.parsing.max_file_mb):
        state, revision, format, reason, observed_at = known.pop(listed.item.path, (None, None, None, None, run.now))
        if listed.excluded:
            same = state == "excluded" and reason == listed.excluded
        else:
            settled = (state == "present" and not reason) or (
                state in ("present", "unreadable") and run.now - observed_at < _RETRY_UNREADABLE_AFTER
            )
            same = settled and (revision, format) == (listed.revision, listed.format) and not run.full
        if not same:
            changed.append(listed)
    noted = ("absent", "suspect", "excluded") if problem else ("absent",)
    missing = [path for path, (state, *_) in known.items() if state not in noted]
    mark = run.store.mark(run.settings.tenant_of(name), NAME, name)
    unmarked = not mark or mark.problem != problem or mark.cursors["snapshots"] != snapshots.head()
    return Scan(source, changed, missing, problem, bool(changed or missing or unmarked))


def capture(run: Run, name: str) -> int:
    """Returns the number of snapshots added. A source that cannot be listed is recorded as such, not raised."""
    run.store.create()
    with run.store.objects.lock(f"{NAME}-{name}"):
        found = scan(run, name)
        if not found.pending:
            return 0
        snapshots = run.store.snapshots[run.store.place_of(name)]
        added = commit_in_batches(snapshots, _observe(run, name, found), lambda row: 500 + len(row.sidecar or ""))
        cursors = {"snapshots": snapshots.head()}
        mark = Mark(stage=NAME, partition=name, contract="", cursors=cursors, problem=found.problem, at=utc_now())
        run.store.marks[run.settings.tenant_of(name)].append([mark])
        return added


def _observe(run: Run, name: str, found: Scan) -> Iterator[list[Snapshot]]:
    paths = {listed.item.path for listed in found.changed}
    earlier = run.store.snapshots[run.store.place_of(name)].current(among("path", paths)) if run.full else []
    unchanged = {row.path: _observation(row) for row in earlier}
    with run.progress(f"Reading {name}", len(found.changed)) as advance:
        for listed in found.changed:
            snapshot = _snapshot(run, name, found.source, listed)
            if _observation(snapshot) != unchanged.get(snapshot.path):
                yield [snapshot]
            advance(1)
    for path in found.missing:
        reason, now = found.problem, utc_now()
        try:
            if not reason and found.source.exists(path):
                reason = "it came back during the scan"
        except SourceError as error:
            reason = str(error)
        row = Snapshot(path=path, state="absent", event_time=now, observed_at=now, run_id=run.id)
        yield [replace(row, state="suspect", reason=reason) if reason else row]


def _observation(row: Snapshot) -> tuple[object, ...]:
    return row.state, row.reason, row.source_revision, row.format, row.raw_digest, row.sidecar


def _snapshot(run: Run, name: str, source: Source, listed: Listed) -> Snapshot:
    item, now = listed.item, utc_now()
    times = [time for part in (item, *listed.sidecars) if (time := part.event_time or part.modified_at)]
    row = Snapshot(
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
        return row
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
    return replace(row, state="present", raw_digest=run.store.put_blob(run.settings.tenant_of(name), data))


def _sidecar_text(source: Source, sidecars: tuple[SourceObject, ...]) -> str | None:
    if not sidecars:
        return None
    if len(sidecars) > 1:
        raise ValueError(f"there are two: {' and '.join(sidecar.path for sidecar in sidecars)}")
    if sidecars[0].excluded or sidecars[0].size > _MAX_SIDECAR_BYTES:
        raise ValueError(f"it is {sidecars[0].excluded or 'larger than 1 MB'}")
    return decode(source.read(sidecars[0]))


def _pair_and_sort_out(objects: list[SourceObject], settings: SourceSettings, max_mb: int) -> Iterator[Listed]:
    """`a.pdf` takes `a.pdf.metadata.json` or `a.metadata.json`, in any letter case: missing one would leak."""
    sidecars: dict[str, list[SourceObject]] = {}
    files = []
    for item in objects:
        if (lowered := item.path.lower()).endswith(SIDECAR_SUFFIX):
            sidecars.setdefault(lowered.removesuffix(SIDECAR_SUFFIX), []).append(item)
        else:
            files.append(item)
    unused = set(sidecars)
    for item in files:
        lowered = item.path.lower()
        names = [name for name in dict.fromkeys((lowered, lowered.rpartition(".")[0])) if name in sidecars]
        unused.difference_update(names)
        own = tuple(sidecar for name in names for sidecar in sidecars[name])
        yield Listed(item, own, _why_excluded(item, settings, max_mb), format_of(item.path, settings.pdf_parser))
    for name in sorted(unused):
        yield from (Listed(item, (), "a sidecar without a file") for item in sidecars[name])


def _why_excluded(item: SourceObject, settings: SourceSettings, max_mb: int) -> str | None:
    name = item.path.rpartition("/")[2]
    if item.excluded:
        return item.excluded
    if name.startswith(("~$", ".~lock.")):
        return "an editor's lock file"
    if item.path.startswith(".") or "/." in item.path:
        return "a hidden file"
    if settings.exclude and matches(item.path, settings.exclude):
        return "matches `exclude`"
    if settings.include != ("**",) and not matches(item.path, settings.include):
        return "does not match `include`"
    if not format_of(item.path):
        return f"unsupported type {PurePosixPath(name).suffix.lower() or '(no suffix)'}"
    if item.size > max_mb << 20:
        return f"larger than {max_mb} MB, the `max_file_mb` of [parsing]"
    return None
