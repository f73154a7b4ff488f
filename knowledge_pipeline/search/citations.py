"""Which revisions a caller may read today, and opening a citation into one of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Literal

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.canonical import Place
from knowledge_pipeline.model.errors import NotFound
from knowledge_pipeline.model.force import has_started
from knowledge_pipeline.model.records import Chunk, Registration
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.revocations import Revocations
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.generations import Generations
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.released import Released
from knowledge_pipeline.store.restrictions import is_ahead
from knowledge_pipeline.store.table import among

# `ended`: no version of the document is in force, as after an expiry or archiving.
Standing = Literal["current", "superseded", "ended"]
NO_CITATION = "There is no such citation, or you may not read it."
_CITATION = re.compile(r"(rep_[0-9a-f]+)\.(chk_[0-9a-f]+)")


class Passage(Struct, frozen=True, kw_only=True):
    """One passage as it stood in the cited revision."""

    document_id: str
    document_version_id: str
    source: str
    path: str  # where the document is today
    title: str
    url: str | None
    heading_path: list[str]
    text: str
    places: tuple[Place, ...]
    raw_digest: str
    format: str
    standing: Standing

    @property
    def superseded(self) -> bool:
        """Whether this is anything but the version in force."""
        return self.standing != "current"


def past_entries(rows: Sequence[Registration], revocations: Revocations, now: datetime) -> list[Entry]:
    """Each representation of one source object that someone may still read, oldest first. `rows` is its history.

    A version that has expired or was archived stays readable: that is what an old citation is for. One that never
    came into force does not, nor one from before a deletion. An old version needs every access that its object has
    had since, so that opening a document after taking a secret out of it does not open the revision that held it.
    """
    today = rows[-1]
    if today.state not in ("live", "quarantined"):
        return []
    kept: dict[tuple[str, datetime], Entry] = {}  # a text that returns is a new entry
    access = rows[0].access
    for row, until in zip(rows, [*(row.recorded_at for row in rows[1:]), now], strict=True):
        if row.state == "deleted" or row.document_id != today.document_id:
            kept = {}
            continue
        if row.access != access:
            access = row.access
            kept = {key: replace(entry, access=entry.access.narrowed_to(access)) for key, entry in kept.items()}
        for version in row.versions:
            kept.pop(key := (version.representation_id, version.recorded_at), None)
            if has_started(version, min(until, now)):
                kept[key] = Entry.of(row, version)
    moved = (replace(entry, path=today.path, stale_since=today.stale_since) for entry in kept.values())
    return list(filter(None, map(revocations.apply, moved)))


class Revisions:
    """What one caller may read of one document."""

    def __init__(
        self, registry: Registry, document_id: str, held: frozenset[str], released: Released | None = None
    ) -> None:
        """Without `released`, versions that wait for a release are among them."""
        revocations, now = registry.revocations, registry.cursor.at
        histories = [] if revocations.bars(held) else _histories(registry, document_id)
        entries = []
        for rows in histories:
            past = past_entries(rows, revocations, now)
            entries += released.within_release(past, rows) if released else past
        serving = registry.served([document_id])[0].get(document_id) if entries else None
        self._serving = _occurrence(serving) if serving else None
        if len(histories) > 1:
            entries.sort(key=lambda e: (self.standing(e) == "current", _began(e), e.path))
        permitted = (entry for entry in entries if entry.access.permits(held))
        self.entries = list({(e.version.representation_id, e.version.recorded_at): e for e in permitted}.values())

    @classmethod
    def released(
        cls, store: Store, collection: str, document_id: str, held: frozenset[str], now: datetime
    ) -> Revisions:
        own = Released(store, collection, pl.col("document_id") == pl.lit(document_id))
        return cls(todays_registry(store, collection, now), document_id, held, own)

    def standing(self, entry: Entry) -> Standing:
        if self._serving is None:
            return "ended"
        return "current" if self._serving == _occurrence(entry) else "superseded"


def _occurrence(entry: Entry) -> tuple[str, datetime]:
    return entry.version.document_version_id, entry.version.recorded_at


def readable_versions(registry: Registry, document_id: str, held: frozenset[str]) -> list[Entry]:
    """Each representation of a document that has been in force and that the caller may read, oldest first."""
    return Revisions(registry, document_id, held).entries


def _began(entry: Entry) -> datetime:
    return entry.version.metadata.valid_from or entry.version.recorded_at


def _histories(registry: Registry, document_id: str) -> list[list[Registration]]:
    """The rows of each source object that belongs to the document today. Of other objects, only ids are read."""
    rows = registry.history()
    objects = rows.filter(pl.col("document_id") == pl.lit(document_id)).select("source_object_id").collect()
    grouped: dict[str, list[Registration]] = defaultdict(list)
    own = rows.filter(among("source_object_id", objects.to_series().unique())).sort("seq")
    for row in from_frame(Registration, own.collect()):
        grouped[row.source_object_id].append(row)
    return [history for history in grouped.values() if history[-1].document_id == document_id]


def todays_registry(store: Store, collection: str, now: datetime) -> Registry:
    """Fails closed, as search does, if records that a generation has seen are lost."""
    newest = Generations(store, collection).newest()
    registry = Registry.newest(store, collection, now)
    if newest:
        is_ahead(registry.cursor, newest.manifest.restrictions)
    return registry


def title_of(entry: Entry) -> str:
    return entry.version.metadata.title or PurePosixPath(entry.path).stem


def open_citation(store: Store, collection: str, citation: str, held: frozenset[str], now: datetime) -> Passage:
    """Raises the same `NotFound` for an unknown citation and a forbidden one."""
    if not (named := _CITATION.fullmatch(citation.strip())):
        raise NotFound(NO_CITATION)
    representation, chunk_id = named.groups()
    chunk = _chunk(store, store.settings.sources_of(collection), representation, chunk_id)
    revisions = Revisions.released(store, collection, chunk.document_id if chunk else "", held, now)
    entry = next(
        (entry for entry in revisions.entries[::-1] if entry.version.representation_id == representation), None
    )
    if not (chunk and entry):
        raise NotFound(NO_CITATION)
    version = entry.version
    parses = store.canonical[store.settings.collections[collection].tenant].having([version.parse_key])
    return Passage(
        document_id=entry.document_id,
        document_version_id=version.document_version_id,
        source=entry.source,
        path=entry.path,
        title=title_of(entry),
        url=version.metadata.url,
        heading_path=list(chunk.heading_path),
        text=chunk.text,
        places=chunk.places,
        raw_digest=version.raw_digest,
        format=parses.select("format").collect().item(0, 0),
        standing=revisions.standing(entry),
    )


def _chunk(store: Store, sources: Iterable[str], representation: str, chunk_id: str) -> Chunk | None:
    parts = (store.chunks[store.place_of(name)] for name in sources)
    found = (part.read(part.having([representation]).filter(chunk_id=pl.lit(chunk_id))) for part in parts)
    return next((chunk for chunks in found for chunk in chunks), None)
