"""The rows that people write, and the alerts that they are sent."""

from datetime import datetime
from typing import Literal

from knowledge_pipeline.model.globs import covers, has_wildcard, matches
from knowledge_pipeline.model.records import Record

DecisionKind = Literal["approve", "retry", "revoke", "relate", "purge", "legal_hold"]
RelationKind = Literal["same", "supersedes", "copy", "translation", "split", "merge", "separate", "suppress"]


class Decision(Record, frozen=True, kw_only=True):
    """What a person decided. The newest row for a kind and subject stands, unless it is `lifted`."""

    kind: DecisionKind
    subject: str  # a finding, a parse key, or a digest of what it binds to
    lifted: bool = False
    document_id: str | None = None
    source_object_id: str | None = None
    source: str | None = None
    path: str | None = None
    raw_digest: str | None = None
    text_digest: str | None = None
    sentences: bytes | None = None  # of a purged text: see `model.sentences`
    pattern: str | None = None  # the folder or glob that it covers, files that come later included
    principal: str | None = None
    relation: RelationKind | None = None
    other_document_id: str | None = None
    other_source_object_id: str | None = None
    reason: str = ""
    decided_by: str
    decided_at: datetime

    @property
    def everywhere(self) -> bool:
        return self.kind == "revoke" and not (self.document_id or self.pattern)

    def covers(self, source: str, path: str) -> bool:
        """Whether a file lies in the folder, or meets the glob, that it names."""
        if not self.pattern or self.source not in (None, source):
            return False
        return (covers if has_wildcard(self.pattern) else matches)(path, [self.pattern])


class Alert(Record, frozen=True, kw_only=True):
    """One webhook that was delivered."""

    condition: str
    firing: bool
    message: str
    at: datetime
