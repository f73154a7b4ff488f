"""Opens a citation: that passage of that stored revision, if the caller may read it today."""

from datetime import datetime

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.canonical import Place, span_text
from knowledge_pipeline.model.errors import NotFound
from knowledge_pipeline.model.force import has_started
from knowledge_pipeline.model.records import Chunk, Registration
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.registry import Registry


class Passage(Struct, frozen=True, kw_only=True):
    document_id: str
    document_version_id: str
    source: str
    path: str  # where the document is today
    heading_path: list[str]
    text: str
    places: tuple[Place, ...]
    raw_digest: str
    format: str
    superseded: bool


def readable_versions(registry: Registry, document_id: str, held: frozenset[str]) -> list[Entry]:
    """Each representation of a document that has been in force and that the caller may read, oldest first.

    A version needs both today's access and the access that it last had itself: opening a document after
    taking a secret out of it must not open the revision that held the secret.
    """
    current = {row.source_object_id: row for row in registry.documents([document_id])[document_id]}
    history = from_frame(Registration, registry.history().filter(document_id=document_id).sort("seq").collect())
    entries: dict[str, Entry | None] = {}
    for row in history:
        today = current.get(row.source_object_id)
        if row.version and today and today.state in ("live", "quarantined"):
            entry = Entry.of(today, row.version)
            started = has_started(row.version, registry.cursor.at)
            entries[row.version.representation_id] = registry.revocations.apply(entry) if started else None
    if held & registry.revocations.everywhere:
        return []
    return [entry for entry in entries.values() if entry and entry.access.permits(held)]


def open_citation(store: Store, collection: str, citation: str, held: frozenset[str], now: datetime) -> Passage:
    """Raises the same `NotFound` for an unknown citation and a forbidden one."""
    representation, _, chunk_id = citation.partition(".")
    wanted = (pl.col("representation_id") == pl.lit(representation), pl.col("chunk_id") == pl.lit(chunk_id))
    sources = store.settings.sources_of(collection)
    found: list[Chunk] = [chunk for name in sources for chunk in store.chunks[store.place_of(name)].current(*wanted)]
    registry = Registry.newest(store, collection, now)
    readable = readable_versions(registry, found[0].document_id, held) if found else []
    entry = next((entry for entry in readable if entry.version.representation_id == representation), None)
    if not entry:
        raise NotFound("There is no such citation, or you may not read it.")
    chunk, version = found[0], entry.version
    tenant = store.settings.collections[collection].tenant
    (document,) = store.canonical[tenant].current(pl.col("parse_key") == version.parse_key)
    serving = registry.served([entry.document_id])[0].get(entry.document_id)
    return Passage(
        document_id=entry.document_id,
        document_version_id=version.document_version_id,
        source=entry.source,
        path=entry.path,
        heading_path=list(chunk.heading_path),
        text=span_text({element.id: element for element in document.elements}, chunk.spans),
        places=chunk.places,
        raw_digest=version.raw_digest,
        format=document.format,
        superseded=not serving or serving.version.document_version_id != version.document_version_id,
    )
