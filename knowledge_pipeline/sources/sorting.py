"""Sorts a listing into documents, their sidecars, and what is left out."""

import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.formats import format_of
from knowledge_pipeline.model.records import Statement
from knowledge_pipeline.settings import SourceSettings, matches
from knowledge_pipeline.sources.base import SourceObject
from knowledge_pipeline.sources.sidecars import described, names_of


class Listed(NamedTuple):
    item: SourceObject
    sidecars: tuple[SourceObject, ...]
    excluded: str | None
    format: str | None = None

    @property
    def statement(self) -> Statement | None:
        item = self.item
        if not (item.metadata or item.metadata_error or item.moved_from):
            return None
        return Statement(msgspec.to_builtins(dict(item.metadata or {})), item.metadata_error, item.moved_from)

    @property
    def revision(self) -> str | None:
        """The object's own comes first."""
        if self.excluded:
            return None
        parts = [part.revision for part in (self.item, *self.sidecars)]
        if (statement := self.statement) or self.item.native_id:
            parts.append(ids.record_digest((statement, self.item.native_id)))
        return "+".join(parts)


def sort_out(objects: list[SourceObject], settings: SourceSettings, max_mb: int) -> Iterator[Listed]:
    sidecars: dict[str, list[SourceObject]] = {}
    files = []
    for item in objects:
        if (name := described(item.path)) is not None:
            sidecars.setdefault(name, []).append(item)
        else:
            files.append(item)
    unused = set(sidecars)
    for item in files:
        names = [name for name in names_of(item.path) if name in sidecars]
        unused.difference_update(names)
        own = tuple(sidecar for name in names for sidecar in sidecars[name])
        yield Listed(item, own, _why_excluded(item, settings, max_mb), format_of(item.path, settings.pdf_parser))
    for name in sorted(unused):
        yield from (Listed(item, (), "a sidecar without a file") for item in sidecars[name])


def _why_excluded(item: SourceObject, settings: SourceSettings, max_mb: int) -> str | None:
    name = item.path.rpartition("/")[2]
    if item.excluded:
        return item.excluded
    if "//" in f"/{item.path}" or not unicodedata.is_normalized("NFC", item.path):  # it could slip past a rule
        return "its source gave a path that is absolute, has an empty part or is not in composed Unicode"
    if item.path == settings.completion_marker:
        return "the completion marker"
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
