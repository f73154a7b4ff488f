"""Looks a document up: the versions of it that a caller may read."""

from datetime import datetime

from msgspec import Struct

from knowledge_pipeline.model.errors import NotFound
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.search.citations import Revisions, Standing, title_of
from knowledge_pipeline.store.catalog import Store


class DocumentVersion(Struct, frozen=True, kw_only=True):
    document_version_id: str
    path: str
    standing: Standing
    language: str
    characters: int
    metadata: Metadata
    modified_at: datetime
    recorded_at: datetime


class Document(Struct, frozen=True, kw_only=True):
    """A document under the name of its newest readable version, with its versions, oldest first."""

    document_id: str
    source: str
    path: str
    title: str
    versions: list[DocumentVersion]


class DocumentHistory:
    """Raises the same `NotFound` for an unknown document or version and a forbidden one."""

    def __init__(self, store: Store, collection: str, document_id: str, held: frozenset[str], now: datetime) -> None:
        self._revisions = Revisions.released(store, collection, document_id, held, now)
        # A version that was parsed again has several representations, and the newest stands for it.
        self._entries = {entry.version.document_version_id: entry for entry in self._revisions.entries}
        if not self._entries:
            raise NotFound("There is no such document, or you may not read it.")

    def entry(self, document_version_id: str) -> Entry:
        if document_version_id not in self._entries:
            raise NotFound("There is no such version, or you may not read it.")
        return self._entries[document_version_id]

    def describe(self) -> Document:
        newest = self._revisions.entries[-1]
        versions = [
            DocumentVersion(
                document_version_id=entry.version.document_version_id,
                path=entry.path,
                standing=self._revisions.standing(entry),
                language=entry.version.language,
                characters=entry.version.characters,
                metadata=entry.version.metadata,
                modified_at=entry.version.modified_at,
                recorded_at=entry.version.recorded_at,
            )
            for entry in {
                (e.version.document_version_id, e.version.recorded_at): e for e in self._revisions.entries
            }.values()
        ]
        return Document(
            document_id=newest.document_id,
            source=newest.source,
            path=newest.path,
            title=title_of(newest),
            versions=versions,
        )
