"""The rows of the ingest tables. `seq` is the version of the table that added a row; the store sets it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.canonical import Place, Span
from knowledge_pipeline.model.formats import parser_contracts
from knowledge_pipeline.model.metadata import Metadata

PURGED = "purged"  # why a file is excluded, or has no history
PURGED_TEXT = "its text was purged"  # why one is excluded whose bytes have yet to be erased


class Record(Struct, frozen=True, kw_only=True):
    seq: int = 0


class Statement(Struct, frozen=True, omit_defaults=True):
    """What an event, or the source itself, says of an object."""

    metadata: dict[str, Any] = {}  # the keys of a sidecar
    error: str | None = None  # why its access cannot be known
    moved_from: str | None = None


class Signs(Struct, frozen=True, omit_defaults=True):
    """What a listing shows that may make a file's access narrower than its rules and its sidecar say."""

    readers: Literal["owner", "group"] | None = None  # by its mode and its folders'; None for all
    more_private: bool = False  # than other documents of its source
    by_stem: bool = False  # its sidecar is named without its suffix
    shares_sidecar: tuple[str, ...] = ()  # the other files that its sidecar may describe
    misnamed_sidecar: str | None = None  # the path
    misnamed_text: str | None = None


class Snapshot(Record, frozen=True, kw_only=True):
    """One observation of one path in a source."""

    path: str
    # `absent` is confirmed by a complete scan and a second look or, if it has a reason, by the source's own word.
    # `suspect` is missing from a scan that proves nothing.
    state: Literal["present", "unreadable", "excluded", "suspect", "absent"]
    reason: str | None = None
    source_revision: str | None = None  # what the listing showed of the object and its sidecar
    native_id: str | None = None
    format: str | None = None
    raw_digest: str | None = None
    size: int = 0
    sidecar: str | None = None
    sidecar_error: str | None = None
    statement: Statement | None = None
    signs: Signs | None = None
    modified_at: datetime | None = None
    event_time: datetime  # when the source changed, as far as it tells
    observed_at: datetime
    run_id: str

    def parse_key(self, tenant: str) -> str | None:
        """The parse that today's parser gives for these bytes, if there are any."""
        if not (self.raw_digest and self.format):
            return None
        return ids.parse_key(tenant, self.raw_digest, self.format, parser_contracts()[self.format])


class Version(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One state of a document's content, with its representation and its own metadata and access."""

    document_version_id: str
    parent_version_id: str | None = None
    representation_id: str
    parse_key: str
    raw_digest: str
    text_digest: str
    source_revision: str
    language: str
    characters: int
    metadata: Metadata
    access: Access
    modified_at: datetime  # at the source
    recorded_at: datetime


class Hold(Struct, frozen=True):
    """A change that waits for a person. An approval binds to the finding."""

    kind: Literal["deletion", "access"]
    finding: str
    reason: str


class Doubt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A reason to keep a file more closed than its settings and sidecar say, until a person approves."""

    cause: Literal[
        "moved", "copy", "not_in_force", "neighbour", "excluded", "mode", "misnamed", "shared", "pattern", "status"
    ]
    reason: str
    limit: Access  # the file is open to no more than these
    validity: Metadata | None = None  # the status and dates that it keeps
    origin: tuple[str, str] | None = None  # the source and path that it may have come from
    origin_id: str | None = None  # the source object that it is a copy of, and the digest of that text
    origin_text: str | None = None
    approved: bool = False


Change = Literal["added", "changed", "renamed", "deleted", "noted"]


class Registration(Record, frozen=True, kw_only=True):
    """The state of one source object from `recorded_at` on. Its rows, in order, are its history."""

    source: str
    source_object_id: str
    document_id: str
    native_id: str | None = None
    business_id: str | None = None
    path: str
    # A quarantined object serves its last good version; a hidden one, whose access is unknown, serves nothing.
    state: Literal["live", "quarantined", "hidden", "excluded", "deleted"]
    reason: str | None = None
    change: Change
    evidence: str | None = None  # why this is the same object as at its earlier path
    hold: Hold | None = None
    raw_digest: str | None  # the newest bytes seen, parsed or not
    business_class: str | None = None
    access: Access
    access_basis: tuple[str, ...] = ()  # the rules and sidecar that `access` rests on
    doubts: tuple[Doubt, ...] | None = None
    version: Version | None = None  # the newest good one
    withheld: Version | None = None  # the text of a hidden file, by which its copies are known
    unserved: Metadata | None = None  # of newer bytes that cannot be served
    lost_at: datetime | None = None  # when it lost the text that it served, without anyone saying that it should
    standby: Version | None = None  # stays in force while `version` is a draft or dated ahead
    stale_since: datetime | None = None  # when a revision that cannot be served appeared
    withdraw_at: datetime | None = None  # when the stale version stops serving
    turns: tuple[datetime, ...] = ()  # moments at which what is in force changes by itself
    event_time: datetime
    observed_at: datetime
    recorded_at: datetime
    run_id: str

    @property
    def at_source(self) -> bool:
        return self.state not in ("deleted", "excluded")

    @property
    def versions(self) -> list[Version]:
        return [version for version in (self.standby, self.version) if version]

    @property
    def quarantine_finding(self) -> str:
        """Approving it accepts releases that lack these bytes of this object."""
        return "quarantine:" + ids.digest(self.source_object_id, self.raw_digest, self.state)


class Chunk(Record, frozen=True, kw_only=True):
    """One passage of one representation."""

    chunk_id: str
    document_id: str
    representation_id: str
    chunker: str
    ordinal: int
    heading_path: tuple[str, ...]
    text: str
    prefix: str  # the model reads `prefix + text`
    input_digest: str
    tokens: int
    spans: tuple[Span, ...]
    places: tuple[Place, ...]


class Embedding(Record, frozen=True, kw_only=True):
    """The vector of one exact model input: little-endian float32, of unit length."""

    input_digest: str
    vector: bytes


class Mark(Record, frozen=True, kw_only=True):
    """How far a stage has come in one partition. Written last, so whatever lies beyond it is pending."""

    stage: str
    partition: str
    contract: str
    cursors: dict[str, int] = {}  # the newest row of each input that is dealt with
    due_at: datetime | None = None  # when the passing of time alone makes more work
    problem: str | None = None  # of a scan
    generation: str | None = None  # the candidate that a build left
    at: datetime
