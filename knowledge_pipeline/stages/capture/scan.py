"""Compares a source's listing with its last snapshots, to tell what capture must read."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import is_in_future, utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.formats import parser_contracts
from knowledge_pipeline.model.records import PURGED, Mark
from knowledge_pipeline.sources.base import Listing, Source, SourceObject
from knowledge_pipeline.sources.exclusions import Exclusions
from knowledge_pipeline.sources.inbox.stream import Streamed
from knowledge_pipeline.sources.select import open_source
from knowledge_pipeline.sources.sorting import Listed, sort_out
from knowledge_pipeline.store.catalog import blob_key
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

NAME = "capture"
DELETED = "the source says that it was deleted"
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
    size: int
    observed_at: datetime


class Purges:
    """The standing purges of a source's collection."""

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
    source, purges = open_source(run.store, name), Purges(run, name)
    last = run.store.mark(run.settings.tenant_of(name), NAME, name)
    last = None if last and is_in_future(last.at, utc_now()) else last
    contract = ids.settings_digest(settings, max_mb, sorted(parser_contracts()), purges.revision)
    snapshots = run.store.snapshots[run.store.place_of(name)]
    intact = last is not None and (last.contract, last.cursors["snapshots"]) == (contract, snapshots.head())
    listing, within = _list(run, name, source, last if intact else None)
    paths = [] if within is None else [among("path", within | {item.path for item in listing.objects})]
    rows = snapshots.latest(*paths).select("path", *_Known._fields).collect()
    known = {path: _Known(*rest) for path, *rest in rows.iter_rows()}

    marker, unfinished = _completion(settings.completion_marker, listing, known)
    sorted_out = list(sort_out(listing.objects, settings, Exclusions(run.settings, name)))
    sorted_out.extend(list(_in_skipped_folders(sorted_out, known)))
    captured = {path: row for path, row in known.items() if row.state == "present"} if run.settling else {}
    changed = [
        listed
        for listed in sorted_out
        if not _is_recorded(run, listed, known.pop(listed.item.path, None), purges)
        and listed.item.path != settings.completion_marker
    ]
    known.pop(settings.completion_marker, None)
    problem = "; ".join(listing.problems[:3]) or None
    if any(row.state not in ("absent", "excluded") and path not in listing.deleted for path, row in known.items()):
        problem = problem or unfinished
    noted = ("absent", "suspect", "excluded") if problem or unfinished else ("absent",)
    missing = [
        p for p, row in known.items() if (row.reason != DELETED if p in listing.deleted else row.state not in noted)
    ]

    if run.settling:
        # A new sidecar may take access away, so its file does not wait.
        sizes = {each.item.path: old.size for each in changed if (old := captured.get(each.item.path))}
        plain = [
            each
            for each in changed
            if not (old := captured.get(each.item.path)) or each.is_described_as(old.source_revision)
        ]
        unsettled = run.settling.unsettled(name, plain, sizes, utc_now())
        changed = [listed for listed in changed if listed.item.path not in unsettled]
        if run.settling.may_be_moving(name, unsettled - sizes.keys(), utc_now()):
            missing, marker = [], None
    due_at = run.now + timedelta(minutes=settings.list_every_minutes) if settings.list_every_minutes else None
    due_at = last.due_at if last and within is not None else due_at
    mark = Mark(stage=NAME, partition=name, contract=contract, due_at=due_at, problem=problem, at=run.now)
    unmarked = not (last and intact) or last.problem != problem or bool(last.due_at and last.due_at <= run.now)
    unread = isinstance(source, Streamed) and source.stream.rows
    pending = bool(changed or missing or marker or unread or unmarked)
    return Scan(source, listing, changed, missing, marker, mark, pending, against, utc_now())


def planned_or_new_scan(run: Run, name: str) -> Scan:
    """The one that the run's plan made, while it is recent and the tables have not changed."""
    found: Scan | None = run.scans.pop(name, None)
    if found and found.against == _state(run, name) and utc_now() - found.ended_at < _SCAN_HOLDS_FOR:
        return found
    return scan(run, name)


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


def _in_skipped_folders(listed: list[Listed], known: dict[str, _Known]) -> Iterator[Listed]:
    """A file that was captured before its folder was left out is excluded, not deleted."""
    if skipped := {each.item.path: each.excluded for each in listed if each.item.path.endswith("/")}:
        for path in known.keys() - {each.item.path for each in listed}:
            reason = next(filter(None, (skipped.get(f"{folder}/") for folder in PurePosixPath(path).parents)), None)
            if reason and known[path].state != "absent":
                yield Listed(SourceObject(path=path, key="", revision=""), (), reason)


def _is_recorded(run: Run, listed: Listed, known: _Known | None, purges: Purges) -> bool:
    if known is None:
        return False
    if listed.excluded:
        return (known.state, known.reason, known.source_revision) == ("excluded", listed.excluded, listed.revision)
    if purges.cover(listed.item.path, known.raw_digest):
        settled = known.reason == PURGED
    elif known.reason and known.state in ("present", "unreadable"):
        settled = abs(run.now - known.observed_at) < _RETRY_UNREADABLE_AFTER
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
