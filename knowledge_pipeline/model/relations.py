"""The rows that duplicate detection writes."""

from knowledge_pipeline.model.records import Record


class Signature(Record, frozen=True, kw_only=True):
    """The sketch of one text."""

    text_digest: str


class Relation(Record, frozen=True, kw_only=True):
    """How one document relates to another. The newest row for a pair stands."""

    from_id: str
    to_id: str
