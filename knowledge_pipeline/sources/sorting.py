"""Sorts a listing into documents, their sidecars, and what is left out."""

from collections.abc import Container, Iterator
from typing import NamedTuple

import msgspec

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.formats import format_of
from knowledge_pipeline.model.records import Signs, Statement
from knowledge_pipeline.settings import SourceSettings
from knowledge_pipeline.settings.sources import EXCLUDED
from knowledge_pipeline.sources.base import SourceObject
from knowledge_pipeline.sources.exclusions import Exclusions, is_unusable
from knowledge_pipeline.sources.sidecars import described, is_surely_sidecar, meant_for, names_of
from knowledge_pipeline.sources.spelling import SECOND

_READERS = {"owner": 0, "group": 1, None: 2}


class Listed(NamedTuple):
    item: SourceObject
    sidecars: tuple[SourceObject, ...]
    excluded: str | None
    format: str | None = None
    signs: Signs | None = None
    misnamed: SourceObject | None = None  # what may have been meant as its sidecar
    sidecar_error: str | None = None

    @property
    def wanted(self) -> bool:
        """Whether the settings ask for its path. Its access then counts, even if it cannot be read."""
        return not self.excluded or bool(self.format and is_unusable(self.excluded))

    @property
    def statement(self) -> Statement | None:
        item = self.item
        if not (item.metadata or item.metadata_error or item.moved_from):
            return None
        return Statement(msgspec.to_builtins(dict(item.metadata or {})), item.metadata_error, item.moved_from)

    @property
    def revision(self) -> str | None:
        """The object's own comes first."""
        if not self.wanted:
            return self.item.revision if self.excluded == EXCLUDED and self.item.path.endswith("/") else None
        parts = [part.revision for part in (self.item, *self.sidecars, self.misnamed) if part]
        if (statement := self.statement) or self.item.native_id:
            parts.append(ids.record_digest((statement, self.item.native_id)))
        if self.signs or self.sidecar_error:
            parts.append(ids.record_digest((self.signs, self.sidecar_error)))
        return "+".join(parts)

    def is_described_as(self, revision: str | None) -> bool:
        """Whether all but its own bytes is as it was at that revision."""
        return (self.revision or "").partition("+")[2] == (revision or "").partition("+")[2]


def sort_out(objects: list[SourceObject], settings: SourceSettings, exclusions: Exclusions) -> Iterator[Listed]:
    sidecars: dict[str, list[SourceObject]] = {}
    files = []
    for item in objects:
        if (name := described(item.path)) is not None:
            sidecars.setdefault(name, []).append(item)
        else:
            reason = exclusions.of_object(item) or ("a misnamed sidecar" if is_surely_sidecar(item.path) else None)
            files.append(Listed(item, (), reason, format_of(item.path, settings.pdf_parser)))
    takers = _takers([listed.item.path for listed in files if listed.wanted], sidecars)
    strays = [listed.item for listed in files if listed.excluded]
    misnamed = _by_meant_name([*strays, *(item for name in sidecars.keys() - takers for item in sidecars[name])])
    twins = {item.path.removesuffix(SECOND) for item in strays if item.path.endswith(SECOND)}
    widest = max((_READERS[listed.item.readers] for listed in files if not listed.excluded), default=0)
    used = set()
    for listed in files:
        item = listed.item
        names = [name for name in names_of(item.path) if name in sidecars]
        used.update(names)
        if not listed.wanted or not (names or misnamed or item.readers):
            yield listed
            continue
        names = [name for name in names if item.path in takers[name]]
        own = tuple(sidecar for name in names for sidecar in sidecars[name])
        stray = next((misnamed[name] for name in names_of(item.path) if name in misnamed), None)
        signs = Signs(
            readers=item.readers,
            more_private=_READERS[item.readers] < widest,
            by_stem=bool(own) and item.path.lower() not in names,
            shares_sidecar=tuple(sorted({path for name in names for path in takers[name]} - {item.path})),
            misnamed_sidecar=stray.path if stray else None,
        )
        error = _misplaced(item, own, twins)
        yield Listed(item, own, listed.excluded, listed.format, None if signs == Signs() else signs, stray, error)
    for name in sorted(sidecars.keys() - used):
        yield from (Listed(item, (), "a sidecar without a file") for item in sidecars[name])


def _takers(paths: list[str], sidecars: Container[str]) -> dict[str, list[str]]:
    """The files that each sidecar may describe. One that has a sidecar in its full name leaves a shared one alone."""
    takers: dict[str, list[str]] = {}
    for path in paths:
        for name in names_of(path):
            if name in sidecars:
                takers.setdefault(name, []).append(path)
    return {
        name: [path for path in own if path.lower() == name or path.lower() not in sidecars] or own
        for name, own in takers.items()
    }


def _by_meant_name(items: list[SourceObject]) -> dict[str, SourceObject]:
    """`pay.docx.metadata.json` beside `pay.pdf` counts too: the file was saved again in another format."""
    return {
        spelling: item
        for item in sorted(items, key=lambda item: item.path)
        if not item.excluded
        for name in meant_for(item.path)
        for spelling in ((name, name.rpartition(".")[0]) if format_of(name) else (name,))
    }


def _misplaced(item: SourceObject, sidecars: tuple[SourceObject, ...], twins: set[str]) -> str | None:
    """Two folders or files whose names only look the same must not share a sidecar."""
    folders = {(each.spelled or each.path).rpartition("/")[0] for each in (item, *sidecars)}
    if sidecars and (len(folders) > 1 or any(each.path in twins for each in (item, *sidecars))):
        return "it may belong to another folder or file, whose name differs only in Unicode form or letter case"
    return None
