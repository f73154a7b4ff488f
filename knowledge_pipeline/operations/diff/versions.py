"""Compares two versions of one document."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from difflib import SequenceMatcher
from typing import Literal

import msgspec
from msgspec import Struct

from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.canonical import under_headings
from knowledge_pipeline.model.errors import NotFound, UsageError
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.operations.diff.settings import Setting, differences
from knowledge_pipeline.operations.lookup import find_documents
from knowledge_pipeline.search.citations import readable_versions
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run


class TextChange(Struct, frozen=True):
    change: Literal["added", "removed"]
    heading_path: tuple[str, ...]
    place: str  # in the version that has the text
    text: str


class VersionLabel(Struct, frozen=True):
    document_version_id: str
    revision: str | None
    recorded_at: datetime


class VersionDiff(Struct, frozen=True):
    document_id: str
    path: str
    before: VersionLabel
    after: VersionLabel
    metadata: list[Setting]
    changes: list[TextChange]


def diff_versions(run: Run, collection: str, subject: str, names: list[str], principals: Iterable[str]) -> VersionDiff:
    """By default the last two. A version that the caller may not read today does not exist for it."""
    registry, held = Registry.newest(run.store, collection, run.now), held_by(principals)
    histories = (readable_versions(registry, key, held) for key in find_documents(run, registry, subject))
    if not (readable := next(filter(None, histories), None)):
        raise NotFound(f"There is no document {subject!r}, or you may not read it. --as names a principal.")
    versions = list({entry.version.document_version_id: entry for entry in readable}.values())
    versions.sort(key=lambda entry: entry.version.recorded_at)
    chosen = [_version(versions, name) for name in names]
    if len(versions) < 2 and not names:
        raise UsageError(f"{versions[0].path} has only one version that you may read.")
    old, new = [*chosen, versions[-1]][:2] if chosen else versions[-2:]
    return diff_entries(run.store, run.settings.collections[collection].tenant, old, new)


def diff_entries(store: Store, tenant: str, old: Entry, new: Entry) -> VersionDiff:
    """The caller has made sure that both may be read."""
    parses = store.canonical[tenant]
    texts = [parses.read(parses.having([entry.version.parse_key])) for entry in (old, new)]
    if not all(texts):
        raise NotFound("The text of that version is no longer stored.")
    return VersionDiff(
        new.document_id,
        new.path,
        _label(old),
        _label(new),
        differences(msgspec.to_builtins(old.version.metadata), msgspec.to_builtins(new.version.metadata)),
        list(_text_changes(texts[0][0], texts[1][0])),
    )


def _version(versions: list[Entry], name: str) -> Entry:
    """By its revision label, or the start of its id."""
    start = "ver_" + name.removeprefix("ver_")
    found = [entry for entry in versions if entry.version.metadata.revision == name][-1:] or [
        entry
        for entry in versions
        if len(start) >= len("ver_0000") and entry.version.document_version_id.startswith(start)
    ]
    if len(found) != 1:
        known = ", ".join(e.version.metadata.revision or e.version.document_version_id[:12] for e in versions[-20:])
        raise UsageError(f"{name!r} does not name one version that you may read. Oldest first, there are: {known}.")
    return found[0]


def _label(entry: Entry) -> VersionLabel:
    return VersionLabel(entry.version.document_version_id, entry.version.metadata.revision, entry.version.recorded_at)


def _text_changes(old: CanonicalDocument, new: CanonicalDocument) -> Iterator[TextChange]:
    removed, added = _lines(old, "removed"), _lines(new, "added")
    matcher = SequenceMatcher(None, [line.text for line in removed], [line.text for line in added])
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation != "equal":
            yield from removed[old_start:old_end]
            yield from added[new_start:new_end]


def _lines(document: CanonicalDocument, change: Literal["added", "removed"]) -> list[TextChange]:
    """Line by line, so that one changed cell shows as one row and not as its whole table."""
    return [
        TextChange(change, path, str(element.place), line)
        for path, element in under_headings(document.elements)
        for line in element.text.splitlines()
    ]
