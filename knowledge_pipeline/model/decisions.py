"""The rows that people write."""

from datetime import datetime
from typing import Literal

from knowledge_pipeline.model.records import Record

DecisionKind = Literal["approve", "retry", "revoke"]


class Decision(Record, frozen=True, kw_only=True):
    """What a person decided. The newest row for a kind and subject stands."""

    kind: DecisionKind
    subject: str  # a finding, a parse key, or what is revoked
    lifted: bool = False
    document_id: str | None = None
    source: str | None = None
    path: str | None = None
    raw_digest: str | None = None
    principal: str | None = None
    reason: str = ""
    decided_by: str
    decided_at: datetime
