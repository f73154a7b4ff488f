"""The event inbox: how another system reports its changes."""

import json
from collections.abc import Iterable
from copy import replace
from typing import Any

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.model.events import Event
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.sources.inbox.envelope import read_event, unwrap
from knowledge_pipeline.sources.inbox.mailbox import Mailbox
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.table import Partition, among

_TEXT = ("title", "url", "owner", "tags", "fields")


class MalformedEvent(UsageError):
    """The sender's fault, as against one of the settings."""


def submit(store: Store, source: str, events: list[dict[str, Any]]) -> None:
    """Adds all of the events to the source's inbox or, if any is malformed, none."""
    settings = store.settings
    if source not in settings.sources:
        raise UsageError(f"Unknown source {source!r}. {suggest(source, settings.sources)}")
    if not (inbox := settings.sources[source].inbox_uri):
        raise UsageError(f"The source {source} takes no events. Set `inbox` in [sources.{source}].")
    lines = []
    for number, given in enumerate(events, 1):
        try:
            lines.append(json.dumps(given, ensure_ascii=False, allow_nan=False).encode() + b"\n")
            for event in unwrap(given):
                read_event(event, settings.sources[source], settings.timezone)
        except (ValueError, TypeError, RecursionError) as error:
            raise MalformedEvent(f"Event {number} is malformed: {str(error).rstrip('.')}. None was accepted.") from None
    if lines:
        Mailbox(store, inbox).deliver(b"".join(lines))


def forget(events: Partition[Event], rows: Iterable[Registration]) -> None:
    """Erases what events said about purged objects. Sequences and access stay, or a late event would undo them."""
    subjects = {name for row in rows for name in (row.native_id, row.path) if name}
    said = events.read(events.scan().filter(among("subject", subjects), pl.col("facts").is_not_null()).sort("seq"))
    stubs = [
        replace(
            row,
            event_id=ids.digest(row.event_id, row.seq),
            outcome="ignored",
            reason=None,
            facts={k: replace(fact, value=None) if k in _TEXT else fact for k, fact in (row.facts or {}).items()},
        )
        for row in {row.subject: row for row in said}.values()
    ]
    events.append(stubs)
    events.erase(event_id=[row.event_id for row in said])


def set_aside(store: Store, source: str) -> list[Event]:
    """The malformed events that have not been sent again, corrected, under the same `id` or on the same line."""
    events = store.events[store.place_of(source)]
    sound = events.scan().filter(among("outcome", ("applied", "late")), pl.col("reason").is_null())
    rows = events.scan().filter(outcome="set_aside").join(sound, on="sent_id", how="anti")
    later = sound.select("file", "line", corrected="seq")
    mended = rows.join(later, on=["file", "line"]).filter(pl.col("corrected") > pl.col("seq"))
    return events.read(rows.join(mended, on="event_id", how="anti").sort("seq", "file", "line"))
