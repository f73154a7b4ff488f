"""The rows that duplicate detection writes. None holds document text: relations are listed with no access check."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from knowledge_pipeline.model.records import Record

Kind = Literal["byte_exact", "normalized_exact", "near", "contained", "semantic"]
EXACT: tuple[Kind, ...] = ("byte_exact", "normalized_exact")

Action = Literal[
    "KEEP_SEPARATE",
    "LINK_AS_VERSION",
    "LINK_AS_COPY",
    "LINK_AS_TRANSLATION",
    "MARK_CONTAINMENT",
    "SUPPRESS_FROM_RETRIEVAL",
    "SHARE_PHYSICAL_BLOB_ONLY",
    "QUARANTINE_FOR_REVIEW",
]

TextDifference = Literal["number", "code", "negation", "wording"]
TermsDifference = Literal["access", "validity", "owner", "class"]


class Signature(Record, frozen=True, kw_only=True):
    """The sketch of one text by one method. Both arrays are little-endian."""

    text_digest: str
    method: str
    keys: bytes  # uint32; texts that are alike share some
    sketch: bytes  # estimates how alike two texts are, without reading them


class Evidence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    resemblance: float | None = None  # shared shingles, of those in either text
    containment: float | None = None  # shared shingles, of those in the shorter text
    cosine: float | None = None
    in_text: tuple[TextDifference, ...] = ()
    in_terms: tuple[TermsDifference, ...] = ()


class Relation(Record, frozen=True, kw_only=True):
    """How one document relates to another. The newest row for a pair stands."""

    from_id: str  # the copy, the part, or the one that came later
    to_id: str
    from_text: str  # the digests of the texts that were compared
    to_text: str
    kind: Kind
    action: Action
    confidence: float
    evidence: Evidence
    ended: bool = False
    decided_by: str
    decided_at: datetime


class Match(NamedTuple):
    """Two different texts that are alike. If one contains the other, `a` is the part."""

    a: str
    b: str
    kind: Kind
    evidence: Evidence

    @property
    def texts(self) -> frozenset[str]:
        return frozenset((self.a, self.b))
