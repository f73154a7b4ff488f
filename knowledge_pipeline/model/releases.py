"""The rows of the release tables: what a generation holds, how it was judged, and when it went live."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.records import Record, Registration, Version

GATES = ("completeness", "structure", "acl_parity", "retrieval", "freshness")


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One document as a generation serves it."""

    document_id: str
    source: str
    source_object_id: str
    path: str
    version: Version
    access: Access
    expires_at: datetime | None = None
    stale_since: datetime | None = None

    @classmethod
    def of(cls, row: Registration, version: Version, expires_at: datetime | None = None) -> Entry:
        """An older version is open only to those who may read both it and the newest."""
        return cls(
            document_id=row.document_id,
            source=row.source,
            source_object_id=row.source_object_id,
            path=row.path,
            version=version,
            access=version.access.narrowed_to(row.access),
            expires_at=expires_at,
            stale_since=row.stale_since,
        )


class EntryChange(Record, frozen=True, kw_only=True):
    """One document that a generation adds, replaces or (with no entry) removes, against its parent."""

    difference: str
    document_id: str
    source: str
    entry: Entry | None
    chunks: int


class ModelCard(Struct, frozen=True, kw_only=True):
    """All that is needed to find a model again and to use it as its makers meant."""

    name: str
    commit: str | None = None  # on the model hub
    revision: str  # a digest of the model's files, the same wherever they came from
    dimensions: int
    max_tokens: int
    tokenizer: str  # a digest of the tokenizer alone
    query_prompt: str = ""
    document_prompt: str = ""
    endpoint: str | None = None  # where it is served, if not in our process

    @property
    def contract(self) -> str:
        """Keys the vectors: the same input under the same contract has the same vector."""
        return ids.digest(self.revision, self.document_prompt, "l2")[:16]


class Contracts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What all rows of a generation share. If one of these changes, it is built afresh."""

    tenant: str
    chunker: str
    max_tokens: int
    model: ModelCard
    index: str
    denied: tuple[str, ...] = ()  # revoked everywhere, and written into each row for the clients of an alias

    @property
    def embedded(self) -> str:
        """What a source must be chunked and embedded under before it can be indexed."""
        return f"{self.chunker}/{self.model.contract}"


class Cursor(Struct, frozen=True):
    """A point in the history of a collection."""

    sources: dict[str, int]  # the newest registry row of each source
    decisions: int
    at: datetime


class Manifest(Struct, frozen=True, kw_only=True):
    contracts: Contracts
    content: Cursor  # the snapshot that its content was taken from
    restrictions: Cursor  # every restriction up to here is applied
    parsers: dict[str, str]
    tables: dict[str, int]
    packages: dict[str, str]
    next_turn: datetime | None = None  # when a date changes what is in force
    checked_with: dict[str, str] = {}  # the digests of the files that the gates read


GenerationKind = Literal["content", "restriction", "rollback", "restore"]


class Generation(Record, frozen=True, kw_only=True):
    """One immutable state of a collection's index."""

    generation: str
    parent: str | None
    kind: GenerationKind
    judged_as: str  # the content generation whose verdicts count for it: itself, or the one that it narrows
    release: str  # the content release or rollback that it continues: itself, if it is one of those
    based_on: str | None  # the `release` that was active when its content was chosen
    difference: str  # names its rows in `generation_entries`
    whole: bool  # built afresh, not cloned; its difference is then against nothing
    documents: int
    chunks: int
    manifest: Manifest
    created_at: datetime
    run_id: str


class Offender(Struct, frozen=True):
    subject: str  # a path where there is one
    problem: str


GateStatus = Literal["passed", "warned", "failed"]


class Verdict(Record, frozen=True, kw_only=True):
    """What one gate found in one generation. The newest row stands."""

    generation: str
    gate: str
    status: GateStatus
    summary: str
    next_action: str
    offenders: tuple[Offender, ...]
    metrics: dict[str, float]
    finding: str  # the same faults give the same finding, so an override outlives the generation
    contract: str  # the gate's settings
    checked_at: datetime
    run_id: str

    @property
    def can_be_overridden(self) -> bool:
        """An index that does not read back as built may hold anything, such as a deleted document."""
        return self.gate != "acl_parity" and not self.metrics.get("misread")


ReleaseStep = Literal["intended", "published", "lost"]


class Release(Record, frozen=True, kw_only=True):
    """One step of a pointer swap: the intent before it, or the outcome after it."""

    generation: str
    previous: str | None
    step: ReleaseStep
    at: datetime
    run_id: str
