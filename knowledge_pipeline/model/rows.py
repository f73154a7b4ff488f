"""What engines store and are asked: index rows, filters, and the description that travels with an index."""

from datetime import datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.canonical import Place
from knowledge_pipeline.model.metadata import Metadata, Scalar
from knowledge_pipeline.model.records import Chunk
from knowledge_pipeline.model.releases import Contracts, Cursor, Entry

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

type Vectors = npt.NDArray[np.float32]


class Row(Struct, frozen=True, kw_only=True):
    """One searchable chunk, with all that a hit shows and all that a filter can ask for."""

    chunk_id: str
    document_id: str
    document_version_id: str
    representation_id: str
    ordinal: int
    source: str
    path: str
    title: str
    heading_path: tuple[str, ...]
    text: str
    places: tuple[Place, ...]
    metadata: Metadata
    text_digest: str  # of the whole document
    stale_since: datetime | None
    allow: tuple[str, ...]
    deny: tuple[str, ...]
    folders: tuple[str, ...]  # the path and each folder above it
    tags: tuple[str, ...]
    business_class: str | None
    language: str
    fields: tuple[str, ...]  # custom fields, as `name=value`
    modified_at: datetime
    expires_at: datetime | None

    @property
    def access(self) -> Access:
        return Access(self.allow, self.deny)


class Batch(NamedTuple):
    """Rows, and the vector of each at the same position."""

    rows: list[Row]
    vectors: Vectors


TERM_FIELDS = (
    *("chunk_id", "document_id", "text_digest", "source", "allow", "deny"),
    *("folders", "tags", "business_class", "language", "fields"),
)
TIME_FIELDS = ("modified_at", "expires_at")


def field_term(name: str, value: Scalar) -> str:
    return f"{name}={str(value).lower() if isinstance(value, bool) else value}"


def rows_of(entry: Entry, chunks: list[Chunk], denied: tuple[str, ...] = ()) -> list[Row]:
    version, metadata, path = entry.version, entry.version.metadata, PurePosixPath(entry.path)
    folders = (entry.path, *(str(folder) for folder in path.parents[:-1]))
    fields = tuple(
        field_term(name, item)
        for name, value in sorted(metadata.fields.items())
        for item in (value if isinstance(value, list) else [value])
    )
    return [
        Row(
            chunk_id=chunk.chunk_id,
            document_id=entry.document_id,
            document_version_id=version.document_version_id,
            representation_id=version.representation_id,
            ordinal=chunk.ordinal,
            source=entry.source,
            path=entry.path,
            title=metadata.title or path.stem,
            heading_path=chunk.heading_path,
            text=chunk.text,
            places=chunk.places,
            metadata=metadata,
            text_digest=version.text_digest,
            stale_since=entry.stale_since,
            allow=entry.access.allow,
            deny=tuple(sorted({*entry.access.deny, *denied})) if denied else entry.access.deny,
            folders=folders,
            tags=metadata.tags,
            business_class=metadata.business_class,
            language=version.language,
            fields=fields,
            modified_at=version.modified_at,
            expires_at=entry.expires_at,
        )
        for chunk in chunks
    ]


class Terms(Struct, frozen=True):
    """Matches a row that has any of the values in one of `TERM_FIELDS`."""

    field: str
    values: frozenset[str]


class Period(Struct, frozen=True):
    """Matches a row with `start <= value < end` in one of `TIME_FIELDS`. A row without the value does not match."""

    field: str
    start: datetime | None = None
    end: datetime | None = None


class Filter(Struct, frozen=True):
    """Engines apply it before they rank."""

    must: tuple[Terms | Period, ...] = ()
    must_not: tuple[Terms | Period, ...] = ()

    def __and__(self, other: Filter) -> Filter:
        return Filter(self.must + other.must, self.must_not + other.must_not)


class IndexMeta(Struct, frozen=True):
    """Stored with each index, so that a reader needs nothing else to query it."""

    generation: str
    contracts: Contracts
    restrictions: Cursor
