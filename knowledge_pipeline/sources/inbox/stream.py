"""Reads the events that are new in an inbox. Nothing is written until capture has recorded what they mean."""

from collections.abc import Collection, Iterator
from copy import replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.events import Event, Facts
from knowledge_pipeline.model.metadata import read_json
from knowledge_pipeline.sources.base import Listing, SourceObject
from knowledge_pipeline.sources.inbox.envelope import (
    Change,
    Remains,
    inline_content,
    read_event,
    remains,
    remains_of_line,
    unwrap,
)
from knowledge_pipeline.sources.inbox.facts import Ledger, value_of
from knowledge_pipeline.sources.inbox.mailbox import Mailbox, Position
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.table import among

_FACTS = msgspec.json.Decoder(Facts)


class Content(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where an upsert's bytes are to be had."""

    revision: str
    size: int = 0
    sha256: str | None = None
    ref: str | None = None
    position: Position | None = None
    index: int = 0  # among the events of its line


class _Delivery(NamedTuple):
    row: Event
    said: Change | Remains | None
    content: Content | None = None


class Stream:
    def __init__(self, store: Store, name: str) -> None:
        self._source, self._timezone = store.settings.sources[name], store.settings.timezone
        assert self._source.inbox_uri
        self.mailbox = Mailbox(store, self._source.inbox_uri)
        self._table = store.events[store.place_of(name)]
        self._until = self._table.head()
        self._before: dict[str, Facts] = {}
        self._ledger = Ledger(self.before, by_path=not self._source.events_only)
        listing = self.mailbox.list()
        self.files = {item.path: item for item in listing.objects}
        self.problems = list(listing.problems)
        self.applied: list[Change] = []
        self.rows = self._fold(self._deliveries())

    @property
    def changed(self) -> dict[str, Facts]:
        return self._ledger.changed

    def before(self, subject: str) -> Facts:
        """What was known of a subject before these events."""
        if subject not in self._before:
            self._load([subject])
        return self._before[subject]

    def known(self, paths: Collection[str] | None = None) -> dict[str, Facts]:
        """Today's facts of every subject, or of at least those that have one of these paths."""
        return self._stored(pl.lit(True) if paths is None else among("path", set(paths))) | self.changed

    def has_path_ending(self, suffix: str) -> bool:
        stored = self._table.scan(until=self._until).select(
            pl.col("path").str.to_lowercase().str.ends_with(suffix).any()
        )
        return any((row.path or "").lower().endswith(suffix) for row in self.rows) or stored.collect().item()

    def times(self, paths: Collection[str]) -> dict[str, datetime]:
        return {path: self._times[path] for path in paths if path in self._times}

    def acknowledge(self) -> None:
        self._table.append(self.rows)

    def path_of(self, subject: str, facts: Facts) -> str:
        path: str = value_of(facts, "path") or subject.replace("\\", "/").removeprefix("./").strip("/")
        return path if self._source.events_only else subject

    @cached_property
    def _times(self) -> dict[str, datetime]:
        times: dict[str, datetime] = {}
        for change in self.applied:
            path = self.path_of(change.subject, self.changed.get(change.subject, {}))
            for touched in (path, change.data.get("path", path)) if change.time else ():
                assert change.time
                times[touched] = max(change.time, times.get(touched, change.time))
        return times

    def _stored(self, where: pl.Expr) -> dict[str, Facts]:
        rows = self._table.scan(until=self._until).filter(pl.col("facts").is_not_null())
        newest = rows.filter(pl.col("seq") == pl.col("seq").max().over("subject")).filter(where)
        return {subject: _FACTS.decode(facts) for subject, facts in newest.select("subject", "facts").collect().rows()}

    def _load(self, subjects: Collection[str]) -> None:
        if subjects:
            self._before |= {subject: {} for subject in subjects} | self._stored(among("subject", set(subjects)))

    def _deliveries(self) -> list[_Delivery]:
        rows = self._table.scan(until=self._until).filter(among("file", set(self.files)))
        last = rows.sort("seq", "start", "end").group_by("file").last().select(Position._fields).collect()
        positions = {values[0]: Position(*values) for values in last.iter_rows()}
        found: list[_Delivery] = []
        for item in self.files.values():
            try:
                for position, line in self.mailbox.lines(item, positions.get(item.path)):
                    found += self._read(position, line)
            except SourceError as error:
                self.problems.append(f"{item.path} in its inbox is unread: {error}")
        if not found:
            return []
        again = rows.filter(among("event_id", {delivery.row.event_id for delivery in found}))
        recorded = set(again.select("event_id").collect().to_series())
        return [delivery for delivery in found if delivery.row.event_id not in recorded]

    def _read(self, position: Position, line: bytes) -> Iterator[_Delivery]:
        def row(index: int, **values: Any) -> Event:
            event_id = ids.digest(position.file, position.start, position.line_digest, index)
            return Event(event_id=event_id, observed_at=utc_now(), **position._asdict(), **values)

        def refused(index: int, left: Remains, error: Exception) -> _Delivery:
            about = {"sent_id": left.sent_id, "subject": next(iter(left.subjects), None)}
            return _Delivery(row(index, outcome="set_aside", reason=str(error).rstrip(".")[:500], **about), left)

        try:
            events = list(unwrap(read_json(line)))
        except (ValueError, RecursionError) as error:
            yield refused(0, remains_of_line(line, self._source), error)
            return
        for index, given in enumerate(events):
            try:
                change = read_event(given, self._source, self._timezone)
            except ValueError as error:
                yield refused(index, remains(given, self._source), error)
                continue
            if change is None:
                yield _Delivery(row(index, outcome="ignored"), None)
                continue
            sequence = None if change.sequence is None else str(change.sequence)
            about = {"kind": change.kind, "subject": change.subject, "sent_id": change.sent_id, "sequence": sequence}
            event = row(index, outcome="applied", event_time=change.time, **about)
            data = {key: value for key, value in change.data.items() if key not in ("text", "base64")}
            yield _Delivery(event, change._replace(data=data), _content(change, position, index))

    def _fold(self, deliveries: list[_Delivery]) -> list[Event]:
        changes = [said for _, said, _ in deliveries if isinstance(said, Change)]
        targets = {change.data["path"] for change in changes if change.kind == "move"}
        self._load({row.subject for row, _, _ in deliveries if row.subject} | targets)
        refused = self._refused_before([row for row, _, _ in deliveries if row.outcome == "set_aside"])
        sound = {(d.row.sent_id, d.row.subject): at for at, d in enumerate(deliveries) if isinstance(d.said, Change)}
        rows: list[Event] = []
        last_row: dict[str, int] = {}
        # By sequence, since a move carries along what is known by then. Malformed events come last, to be safe.
        for at, (row, said, content) in sorted(enumerate(deliveries), key=lambda d: int(d[1].row.sequence or 10**40)):
            touched: set[str] = set()
            if isinstance(said, Remains):
                if refused.setdefault(row.line_digest, (row.file, row.start)) != (row.file, row.start):
                    row = replace(row, outcome="late")
                elif not (row.sent_id and sound.get((row.sent_id, row.subject), -1) > at):  # else corrected already
                    where = f"line {row.line} of {row.file} in the inbox"
                    touched = self._ledger.doubt(said, f"the event on {where} was set aside ({row.reason})")
            elif said:
                touched = set() if said.sequence is None else self._ledger.apply(said, msgspec.to_builtins(content))
                if touched or said.sequence is None:
                    self.applied.append(said)
                else:
                    row = replace(row, outcome="late")
            last_row |= dict.fromkeys(touched, len(rows))
            rows.append(row)
        return self._with_facts(rows, last_row)

    def _with_facts(self, rows: list[Event], last_row: dict[str, int]) -> list[Event]:
        """Puts each subject's facts on the last row that changed them, or on a copy if that row is another's."""
        for subject, at in last_row.items():
            facts = self.changed[subject]
            known = replace(rows[at], subject=subject, path=self.path_of(subject, facts), facts=facts)
            if subject == rows[at].subject:
                rows[at] = known
            else:
                rows.append(replace(known, event_id=ids.digest(known.event_id, subject), outcome="ignored"))
        return rows

    def _refused_before(self, rows: list[Event]) -> dict[str, tuple[str, int]]:
        """A malformed event that is delivered again counts once, and does not undo its correction."""
        if not rows:
            return {}
        same = among("line_digest", {row.line_digest for row in rows})
        found = self._table.scan(until=self._until).filter(same, outcome="set_aside").collect()
        return {digest: (file, start) for digest, file, start in found.select("line_digest", "file", "start").rows()}


def _content(change: Change, position: Position, index: int) -> Content | None:
    sha256 = change.data.get("sha256", "").lower() or None
    if (data := inline_content(change.data)) is not None:
        revision = ids.digest(ids.bytes_digest(data), sha256)
        return Content(revision, len(data), sha256, position=position, index=index)
    if "ref" in change.data:
        return Content(ids.digest(change.subject, str(change.sequence)), sha256=sha256, ref=change.data["ref"])
    return None


class Streamed:
    """What the two sources that read an inbox share. Capture knows these methods, besides those of any source."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._settings = store, name, store.settings.sources[name]

    @cached_property
    def stream(self) -> Stream:
        return Stream(self._store, self._name)

    def list_changes(self) -> tuple[Listing, set[str]] | None:
        """The objects that new events concern, and the paths whose absence counts. None if it takes a whole listing."""
        raise NotImplementedError

    def _listing(self, objects: list[SourceObject], deleted: set[str], problems: tuple[str, ...] = ()) -> Listing:
        return Listing(objects, (*problems, *self.stream.problems), frozenset(deleted), self.stream.times)
