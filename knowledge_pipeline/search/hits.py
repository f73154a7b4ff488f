"""What a search returns."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, field

from knowledge_pipeline.engines.base import Scored
from knowledge_pipeline.model.canonical import Place
from knowledge_pipeline.model.metadata import Fields
from knowledge_pipeline.model.rows import Row


class Citation(Struct, frozen=True):
    """Names one passage of one stored revision, so it outlives edits and renames."""

    id: str
    label: str  # for people: the path and the place
    document_version_id: str
    places: tuple[Place, ...]

    @classmethod
    def of(cls, row: Row) -> Citation:
        label = ", ".join((row.path, *filter(None, map(str, row.places))))
        return cls(f"{row.representation_id}.{row.chunk_id}", label, row.document_version_id, row.places)

    def __str__(self) -> str:
        return self.label


class Copy(Struct, frozen=True):
    """Another document with the same text, which the caller may read too."""

    document_id: str
    source: str
    path: str


class Neighbour(Struct, frozen=True):
    """A passage next to a hit, in the same revision."""

    chunk_id: str
    heading_path: list[str]
    text: str
    citation: Citation

    @classmethod
    def of(cls, row: Row) -> Neighbour:
        return cls(row.chunk_id, list(row.heading_path), row.text, Citation.of(row))


class Hit(Struct, frozen=True, kw_only=True):
    chunk_id: str
    document_id: str
    document_version_id: str
    source: str
    path: str  # relative to its source
    title: str
    heading_path: list[str]
    text: str
    score: float
    citation: Citation
    language: str
    url: str | None
    owner: str | None
    business_class: str | None = field(name="class")
    tags: list[str]
    fields: Fields
    revision: str | None
    status: str
    valid_from: datetime | None
    valid_to: datetime | None
    stale_since: datetime | None  # since when its source has had a newer text that does not serve
    copies: list[Copy] = []
    before: list[Neighbour] = []  # in reading order, like `after`
    after: list[Neighbour] = []

    @classmethod
    def of(cls, scored: Scored, copies: Sequence[Row] = (), around: Sequence[Row] = ()) -> Hit:
        row, metadata = scored.row, scored.row.metadata
        return cls(
            chunk_id=row.chunk_id,
            document_id=row.document_id,
            document_version_id=row.document_version_id,
            source=row.source,
            path=row.path,
            title=row.title,
            heading_path=list(row.heading_path),
            text=row.text,
            score=scored.score,
            citation=Citation.of(row),
            language=row.language,
            url=metadata.url,
            owner=metadata.owner,
            business_class=metadata.business_class,
            tags=list(metadata.tags),
            fields=metadata.fields,
            revision=metadata.revision,
            status=metadata.status,
            valid_from=metadata.valid_from,
            valid_to=metadata.valid_to,
            stale_since=row.stale_since,
            copies=[Copy(copy.document_id, copy.source, copy.path) for copy in copies],
            before=[Neighbour.of(other) for other in around if other.ordinal < row.ordinal],
            after=[Neighbour.of(other) for other in around if other.ordinal > row.ordinal],
        )


class Results(Struct, frozen=True):
    generation: str
    hits: list[Hit]
