"""The doubts that a new file raises by its folder, which may be a restricted or excluded one under a new name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from datetime import datetime, timedelta
from functools import cached_property, reduce
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.model.access import CLOSED, OPEN, Access
from knowledge_pipeline.model.globs import covers
from knowledge_pipeline.model.records import Doubt, Registration, Snapshot
from knowledge_pipeline.settings.sources import EXCLUDED
from knowledge_pipeline.stages.identify.describe import DEFAULT_ALLOW, RULE, SIDECAR
from knowledge_pipeline.store.registry import AT_SOURCE, Registry, moved_between
from knowledge_pipeline.workers.run import Run

_LATELY = timedelta(days=7)
_COPY_OF = re.compile(r"(?:[ ._-]*(?:copy|복사본|old|bak|backup|\(?\d+\)?))+/", re.I)  # after a folder's name
_BY_PLACE = ("moved", "copy", "neighbour", "excluded")


def folders_of(path: str) -> list[str]:
    """Innermost first, each ending in `/`, without the top."""
    return [f"{folder}/" for folder in PurePosixPath(path).parents[:-1]]


class _File(NamedTuple):
    path: str
    since: float  # the `seq` of its arrival there
    is_open: bool  # it has the source's own access, and is not held


class ExcludedBefore:
    """An excluded folder is not entered, so all that shows of its renaming is that it went as a new folder came."""

    def __init__(self, run: Run, source: str, registry: Registry, vanished: Iterable[Snapshot]) -> None:
        """`vanished` are the last snapshots of the paths that this scan lacks."""
        self._run, self._source, self._registry = run, source, registry
        gone = [row for row in vanished if self._is_excluded(row)]
        documents = [row for row in gone if row.format]  # not the `report.md.part` of a download
        self._files: dict[object, str] = {(row.size, row.modified_at): row.path for row in documents if row.modified_at}
        self._files |= {(row.size, PurePosixPath(row.path).name): row.path for row in documents}
        self._folders = sorted(row.path for row in gone if row.path.endswith("/"))

    def doubts(self, new: Snapshot) -> Iterator[Doubt]:
        was = place = self._files.get((new.size, new.modified_at)) or self._files.get(
            (new.size, PurePosixPath(new.path).name)
        )
        if not was and self._history and (fresh := [f for f in folders_of(new.path) if f not in self._known]):
            was = next(self._folders_like(fresh[-1], new.modified_at), None)
            place = f"{was}{new.path.removeprefix(fresh[-1])}"
        if was and place:
            reason = f"it may come from the excluded {was}"
            yield Doubt(cause="excluded", reason=reason, limit=CLOSED, origin=(self._source, place))

    def _folders_like(self, folder: str, written: datetime | None) -> Iterator[str]:
        """Those that went with this scan, that went lately and after the file was written, or that it is named for."""
        yield from self._folders
        for path, rows in self._history.items():
            for old, new in pairwise(rows):
                replaced = old.source_revision and old.source_revision != new.source_revision and self._is_excluded(old)
                if replaced and written and written < new.observed_at > self._run.now - _LATELY:
                    yield path
            if (
                self._is_excluded(rows[-1])
                and folder.startswith(path[:-1])
                and _COPY_OF.fullmatch(folder, len(path) - 1)
            ):
                yield path

    def _is_excluded(self, row: Snapshot) -> bool:
        return row.reason == EXCLUDED and self._run.settings.sources[self._source].why_left_out(row.path) == EXCLUDED

    @cached_property
    def _history(self) -> dict[str, list[Snapshot]]:
        """Of each folder that was not entered."""
        found, place = defaultdict(list), self._run.store.place_of(self._source)
        if self._run.settings.sources[self._source].exclude:
            snapshots = self._run.store.snapshots[place]
            for row in snapshots.read(snapshots.scan().filter(pl.col("path").str.ends_with("/")).sort("seq")):
                found[row.path].append(row)
        return found

    @cached_property
    def _known(self) -> set[str]:
        paths = self._registry.objects(AT_SOURCE).select("path").collect().to_series()
        return {folder for path in paths for folder in folders_of(path)}


class Neighbours:
    """A new file is held like the files around it: those of a renamed folder, or of a rule that is gone."""

    def __init__(
        self, run: Run, source: str, registry: Registry, changed: Mapping[str, Registration], gone: set[str]
    ) -> None:
        """`changed` are this scan's rows so far, by source object, and `gone` the paths that it lacks."""
        self._run, self._source, self._registry, self._changed, self._gone = run, source, registry, changed, gone

    def doubts(self, path: str) -> Iterator[Doubt]:
        if folder := next((folder for folder in folders_of(path) if folder in self._renamed), None):
            source, old = self._renamed[folder].origin or (self._source, "")
            yield replace(self._renamed[folder], origin=(source, old + path.removeprefix(folder)))
        for pattern, limit in self._lost_rules.items():
            if covers(path, [pattern]):
                yield Doubt(cause="neighbour", reason=f"the rule {pattern} would have covered it", limit=limit)

    @cached_property
    def _held(self) -> list[Registration]:
        rows = {row.source_object_id: row for row in self._registry.read(pl.col("hold").is_not_null())}
        return [row for row in (rows | dict(self._changed)).values() if row.hold and row.at_source]

    @cached_property
    def _lost_rules(self) -> dict[str, Access]:
        standing = {rule.match for rule in self._run.settings.sources[self._source].rules}
        limits: dict[str, Access] = {}
        for row in (row for row in self._held if SIDECAR not in row.access_basis):
            for pattern in {part.removeprefix(RULE) for part in row.access_basis if part.startswith(RULE)} - standing:
                limits[pattern] = limits.get(pattern, OPEN).narrowed_to(row.access)
        return limits

    @cached_property
    def _renamed(self) -> dict[str, Doubt]:
        """The folders that got all files of another, and hold nothing that has the source's own access."""
        moves: dict[tuple[str, str, str], list[tuple[str, Access]]] = defaultdict(list)
        for row in self._held:
            for doubt in (d for d in row.doubts or () if d.cause in _BY_PLACE and not d.approved):
                if doubt.origin and (move := moved_between(doubt.origin[1], row.path)):
                    moves[doubt.origin[0], *move].append((row.source_object_id, doubt.limit))
        revokes = [d for d in self._registry.decisions if d.kind == "revoke"]
        for decision, row, move in self._registry.moved_from_places(revokes):
            limit = Access.of(OPEN.allow, [decision.principal]) if decision.principal else CLOSED
            moves[self._source, *move].append((row.source_object_id, limit))
        if not moves:
            return {}
        files, moved = self._files(), {key for own in moves.values() for key, _ in own}
        open_ = {
            folder
            for key, file in files.items()
            if file.is_open and key not in moved
            for folder in folders_of(file.path)
        }
        found = {}
        for (source, old, new), own in sorted(moves.items()):
            since = min((files[key].since for key, _ in own if key in files), default=math.inf)
            stayed = any(file.path.startswith(old) and file.since < since for file in files.values())
            if new not in open_ and not (stayed if source == self._source else self._is_occupied(source, old)):
                found[new] = Doubt(
                    cause="neighbour",
                    reason=f"its folder {new} seems to be {old or source} under a new name",
                    limit=reduce(Access.narrowed_to, (limit for _, limit in own)),
                    origin=(source, old),
                )
        return found

    def _is_occupied(self, other: str, folder: str) -> bool:
        if other not in self._run.settings.sources:
            return False
        rows = self._run.store.registry(other).latest().filter(AT_SOURCE, pl.col("hold").is_null())
        return not rows.filter(pl.col("path").str.starts_with(folder)).select("path").collect().is_empty()

    def _files(self) -> dict[str, _File]:
        """By source object."""
        arrivals = self._registry.history().group_by("source_object_id", "path").agg(since=pl.min("seq"))
        rows = self._registry.objects(AT_SOURCE).join(arrivals, on=["source_object_id", "path"])
        is_open = pl.col("hold").is_null() & pl.col("access_basis").list.contains(DEFAULT_ALLOW)
        stored = rows.select("source_object_id", "path", "since", is_open).collect().iter_rows()
        files = {key: _File(*own) for key, *own in stored if own[0] not in self._gone}
        for key, row in self._changed.items():
            since = old.since if (old := files.pop(key, None)) and old.path == row.path else math.inf
            if row.at_source and row.path not in self._gone:
                files[key] = _File(row.path, since, not row.hold and DEFAULT_ALLOW in row.access_basis)
        return files
