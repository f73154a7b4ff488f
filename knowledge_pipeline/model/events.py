"""The rows that the event inbox writes."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from knowledge_pipeline.model.records import Record

Outcome = Literal["applied", "late", "ignored", "set_aside"]


class Fact(Struct, frozen=True, omit_defaults=True):
    """What the newest event says of one aspect of an object: its path, its content, its `allow`, and so on."""

    order: tuple[int, ...]  # the event's sequence, after that of each move that has carried it along
    value: Any = None
    time: datetime | None = None
    doubt: str | None = None  # why an event that may have changed `value` was set aside
    doubted_id: str | None = None  # a sound event with this id is its correction


type Facts = dict[str, Fact]


class Event(Record, frozen=True, kw_only=True):
    """One delivery of one event. It holds no content."""

    event_id: str  # of the delivery
    sent_id: str | None = None  # the sender's
    kind: str | None = None
    subject: str | None = None
    sequence: str | None = None
    outcome: Outcome  # `late` covers a repeat too
    reason: str | None = None
    path: str | None = None
    facts: Facts | None = None  # all that is known of the subject, on the last row of a commit that changed it
    # Where it stands in the inbox. A file's last row is the point from which that file is read on.
    file: str
    file_revision: str
    line: int
    start: int
    end: int
    line_digest: str
    event_time: datetime | None = None
    observed_at: datetime
