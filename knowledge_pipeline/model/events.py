"""The rows that the event inbox writes."""

from typing import Literal

from knowledge_pipeline.model.records import Record


class Event(Record, frozen=True, kw_only=True):
    """One event that a source sent."""

    event_id: str
    outcome: Literal["applied", "late", "set_aside"]
