"""The rows that parsing writes."""

from datetime import datetime

from knowledge_pipeline.model.canonical import Element
from knowledge_pipeline.model.records import Record


class CanonicalDocument(Record, frozen=True, kw_only=True):
    """One parse of one blob."""

    parse_key: str
    raw_digest: str
    format: str
    parser: str
    canonical_digest: str
    text_digest: str  # of the words alone, whatever the format and white space
    title: str  # the one that the file declares, if any
    first_heading: str
    tags: tuple[str, ...]
    language: str
    characters: int
    elements: tuple[Element, ...]
    processed_at: datetime
    run_id: str

    @property
    def text(self) -> str:
        return "\n\n".join(element.text for element in self.elements)


class ParseFailure(Record, frozen=True, kw_only=True):
    """The latest failed attempt at one parse, or at chunking or embedding it."""

    parse_key: str
    raw_digest: str
    parser: str
    stage: str
    error_class: str
    message: str
    next_action: str
    attempts: int
    retry_at: datetime | None  # None: terminal until a new revision, a new parser or `kp retry`
    first_failed_at: datetime
    failed_at: datetime
