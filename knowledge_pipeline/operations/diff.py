"""Compares two generations, or two versions of one document."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from difflib import SequenceMatcher
from typing import Any, Literal

import msgspec
import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.access import Access, held_by
from knowledge_pipeline.model.canonical import under_headings
from knowledge_pipeline.model.errors import NotFound, UsageError
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.releases import Entry, Generation
from knowledge_pipeline.operations.lookup import find_documents
from knowledge_pipeline.search.citations import readable_versions
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run


class Setting(Struct, frozen=True):
    name: str
    before: Any
    after: Any


class DocumentState(Struct, frozen=True):
    path: str
    document_version_id: str
    access: Access


class DocumentChange(Struct, frozen=True):
    document_id: str
    path: str
    changes: list[str]
    before: DocumentState | None
    after: DocumentState | None


class GenerationDiff(Struct, frozen=True):
    before: str
    after: str
    contracts: list[Setting]
    documents: list[DocumentChange]
    unchanged: int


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


def aspects(old: Entry | None, new: Entry | None) -> list[str]:
    """The ways in which two entries of one document differ."""
    if not (old and new):
        return ["added" if new else "removed"]
    same_version = old.version.document_version_id == new.version.document_version_id
    found = {
        "content": not same_version,
        "reparsed": same_version and old.version.representation_id != new.version.representation_id,
        "renamed": old.path != new.path,
        "access": old.access != new.access,
        "metadata": old.version.metadata != new.version.metadata,
        "expiry": old.expires_at != new.expires_at,
        "staleness": old.stale_since != new.stale_since,
    }
    return [name for name, differs in found.items() if differs] or ["source details"]


def diff_generations(run: Run, collection: str, names: list[str]) -> GenerationDiff:
    generations = run.generations(collection)
    before, after = _two_generations(run, collection, names)
    left, right = (generations.held(side).select("document_id", "entry") for side in (before, after))
    joined = left.join(right, on="document_id", how="full", coalesce=True)
    keys = joined.filter(pl.col("entry").ne_missing(pl.col("entry_right"))).select("document_id").collect().to_series()
    old, new = generations.entries(before, keys), generations.entries(after, keys)
    documents = [
        DocumentChange(
            key,
            (new.get(key) or old[key]).path,
            aspects(old.get(key), new.get(key)),
            _state(old.get(key)),
            _state(new.get(key)),
        )
        for key in keys
    ]
    contracts = _differences(_contracts(before), _contracts(after))
    documents.sort(key=lambda change: (change.path, change.document_id))
    return GenerationDiff(before.generation, after.generation, contracts, documents, after.documents - len(new))


def _two_generations(run: Run, collection: str, names: list[str]) -> tuple[Generation, Generation]:
    """One name is compared with the active generation. With none: the waiting candidate, else the last release."""
    generations = run.generations(collection)
    named = [generations.get(name) for name in names]
    if len(named) == 2:
        return named[0], named[1]
    if not (active := run.active(collection)):
        raise UsageError(f"{collection} has no release yet. Run `kp sync`.")
    if other := named[0] if named else candidate(run, collection):
        return (other, active) if named and other.seq < active.seq else (active, other)
    if not (earlier := [name for name in generations.published() if name < active.generation]):
        raise UsageError(f"{active.generation} is the first release of {collection}: there is none to compare it with.")
    return generations.get(earlier[-1]), active


def _state(entry: Entry | None) -> DocumentState | None:
    return DocumentState(entry.path, entry.version.document_version_id, entry.access) if entry else None


def _contracts(generation: Generation) -> dict[str, Any]:
    manifest = generation.manifest
    return {**msgspec.to_builtins(manifest.contracts), "parsers": manifest.parsers, "packages": manifest.packages}


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[Setting]:
    found = []
    for name in dict.fromkeys([*old, *new]):
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) or isinstance(after, dict):
            found += _differences(before or {}, after or {}, f"{prefix}{name}.")
        elif before != after:
            found.append(Setting(prefix + name, before, after))
    return found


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
        _differences(msgspec.to_builtins(old.version.metadata), msgspec.to_builtins(new.version.metadata)),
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
