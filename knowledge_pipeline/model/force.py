"""Which version of a document is in force, for whom. Every path to a reader goes through these rules."""

import re
from collections.abc import Collection, Iterator, Sequence
from copy import replace
from datetime import datetime
from typing import Any

from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.records import PURGED, Registration, Version
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.revocations import Revocations


class UnclearOrder(Exception):
    """Several files claim to be the current version of one document."""


def has_started(version: Version, now: datetime) -> bool:
    metadata = version.metadata
    return metadata.status != "draft" and (metadata.valid_from is None or metadata.valid_from <= now)


def has_ended(version: Version, now: datetime) -> bool:
    metadata = version.metadata
    return metadata.status == "archived" or (metadata.valid_to is not None and metadata.valid_to <= now)


def started_version(row: Registration, now: datetime) -> Version | None:
    """The newest version of one source object that has come into force, though it may have ended since."""
    if not row.at_source:
        return None
    return next((v for v in (row.version, row.standby) if v and has_started(v, now)), None)


def is_waiting(row: Registration, now: datetime) -> bool:
    """Whether it has yet to come into force. One that left its source before that never does."""
    until = now if row.at_source else row.recorded_at
    return row.reason != PURGED and not any(v and has_started(v, until) for v in (row.version, row.standby))


class Succession:
    """The files that people have declared superseded. `pairs` are source objects, the newer first."""

    def __init__(self, pairs: Sequence[tuple[str, str]], waiting: Collection[str] = ()) -> None:
        self._pairs = pairs
        self._superseded = self.behind({newer for newer, _ in pairs if newer not in waiting})

    def behind(self, objects: set[str]) -> set[str]:
        """What these supersede, directly or through others."""
        found: set[str] = set()
        while objects := {older for newer, older in self._pairs if newer in objects} - found:
            found |= objects
        return found

    def standing(self, rows: Sequence[Registration]) -> list[Registration]:
        """Of one document's files. A superseded one takes the earlier versions along, or they would come back."""
        gone = [(row, row.version) for row in rows if row.source_object_id in self._superseded and row.version]
        return [
            row
            for row in rows
            if row.source_object_id not in self._superseded
            if not any(
                row.version
                and _latest([(row, row.version), later]) == [later]
                and later[0].source_object_id not in self.behind({row.source_object_id})
                for later in gone
            )
        ]


def in_force(rows: Sequence[Registration], revocations: Revocations, now: datetime) -> Entry | None:
    """What to serve for one document, given the current row of each of its source objects.

    An ended or hidden version still supersedes older ones, so that an expiry or a typo never brings old text back.
    """
    if not (started := _started(rows, now)):
        return None
    row, version = serving(started)
    withdrawals = (rival.withdraw_at for rival in _unserved(row.source_object_id, version, rows))
    ends = [moment for moment in (version.metadata.valid_to, *withdrawals) if moment]
    if row.state == "hidden" or has_ended(version, now) or any(moment <= now for moment in ends):
        return None
    return revocations.apply(marked(Entry.of(row, version, min(ends, default=None)), rows, now))


def overtaken_at(entry: Entry, rows: Sequence[Registration]) -> datetime | None:
    """Since when, or from when, its document has text that is newer or may be. `rows` are the document's files."""
    own = entry.version
    moments = [row.stale_since for row in _unserved(entry.source_object_id, own, rows)]
    for row in rows:
        other = row.version if row.at_source else None
        if not other or other.raw_digest == own.raw_digest or other.text_digest == own.text_digest:
            continue
        follows = row.source_object_id == entry.source_object_id or not _is_before(other.metadata, own.metadata)
        if follows and other.metadata.status != "draft":
            moments.append(max(other.recorded_at, other.metadata.valid_from or other.recorded_at))
    return min(filter(None, moments), default=None)


def marked(entry: Entry, rows: Sequence[Registration], now: datetime) -> Entry:
    """With `stale_since`, if what overtakes it has come."""
    if len(rows) > 1 and (since := overtaken_at(entry, rows)) and since != entry.stale_since:
        waits = any(row.version and row.version.metadata.valid_from == since > now for row in rows)
        return entry if waits else replace(entry, stale_since=since)
    return entry


def _unserved(source_object_id: str, version: Version, rows: Sequence[Registration]) -> Iterator[Registration]:
    """The version's own file, and the others that may hold a later revision which cannot be read."""
    for row in rows:
        later = row.at_source and row.unserved and row.unserved.status != "draft"
        if row.source_object_id == source_object_id or (
            later and row.unserved and not _is_before(row.unserved, version.metadata)
        ):
            yield row


def restricted(entry: Entry, rows: Sequence[Registration], revocations: Revocations, now: datetime) -> Entry | None:
    """An entry chosen earlier, less everything that has been taken away since. It never gains anything."""
    row = next((row for row in rows if row.source_object_id == entry.source_object_id), None)
    if row is None or row.state not in ("live", "quarantined"):
        return None
    current = started_version(row, now)
    if current is None or not has_started(entry.version, now):  # a clock that ran ahead may have started it
        return None
    # A document ends with its newest version, also while an earlier file still stands in for that.
    by_rule = revocations.reordered.isdisjoint(other.source_object_id for other in rows)
    latest = _latest(_started(rows, now)) if by_rule else []
    deciding = [current, latest[0][1]] if len(latest) == 1 else [current]
    if any(has_ended(version, now) for version in deciding):
        return None
    same = current.document_version_id == entry.version.document_version_id
    own_end = None if same else entry.expires_at
    withdrawals = (
        rival.withdraw_at for rival in _unserved(row.source_object_id, entry.version, rows if by_rule else [row])
    )
    ends = [moment for moment in (own_end, *withdrawals, *(v.metadata.valid_to for v in deciding)) if moment]
    if any(moment <= now for moment in ends):
        return None
    narrowed = replace(
        entry,
        access=entry.access.narrowed_to(row.access),
        expires_at=min(ends, default=None),
        stale_since=entry.stale_since or row.stale_since,
    )
    return revocations.apply(narrowed)


def newest(started: list[tuple[Registration, Version]]) -> tuple[Registration, Version]:
    """The one of a document's files that serves. Files in no order must be interchangeable."""
    started = _latest(started)
    if len({(version.text_digest, row.access) for row, version in started}) > 1:
        raise UnclearOrder(", ".join(sorted(row.path for row, _ in started)))
    return min(started, key=lambda candidate: candidate[0].path)


def serving(started: list[tuple[Registration, Version]]) -> tuple[Registration, Version]:
    """Like `newest`, but a label with no order, such as `9_final_v2`, holds back no file that has one.

    Only if such a file came before all the others may it be the one that has served, and then nothing is chosen.
    """
    try:
        return newest(started)
    except UnclearOrder:
        kinds: dict[str | None, list[tuple[Registration, Version]]] = {}
        for row, version in (rivals := _latest(started)):
            order = _revision_order(version.metadata.revision)
            kinds.setdefault(order[0] if order else None, []).append((row, version))
        labelled = [group for kind, group in kinds.items() if kind is not None]
        usual = max(labelled, key=lambda group: (len(group), group[0][0].path), default=[])
        if len(usual) in (0, len(rivals)) or sum(len(group) == len(usual) for group in labelled) > 1:
            raise
        if min(version.recorded_at for _, version in rivals) < min(version.recorded_at for _, version in usual):
            raise
        return newest(usual)


def unordered(rows: Sequence[Registration], now: datetime) -> str | None:
    """The paths of a document's files, if they have no clear order."""
    try:
        if started := _started(rows, now):
            newest(started)
    except UnclearOrder as files:
        return str(files)
    return None


def _is_before(one: Metadata, other: Metadata) -> bool:
    if one.valid_from and other.valid_from and one.valid_from != other.valid_from:
        return one.valid_from < other.valid_from
    a, b = _revision_order(one.revision), _revision_order(other.revision)
    return bool(a and b and _comparable([a, b]) and a < b)


def _started(rows: Sequence[Registration], now: datetime) -> list[tuple[Registration, Version]]:
    return [(row, version) for row in rows if (version := started_version(row, now))]


def _latest(started: list[tuple[Registration, Version]]) -> list[tuple[Registration, Version]]:
    """Orders files by `valid_from`, then by revision label. File dates say nothing: copying changes them."""
    for key in (lambda v: v.metadata.valid_from, lambda v: _revision_order(v.metadata.revision)):
        keys: list[Any] = [key(version) for _, version in started]
        if len(started) > 1 and None not in keys and (not isinstance(keys[0], tuple) or _comparable(keys)):
            started = [candidate for candidate, value in zip(started, keys, strict=True) if value == max(keys)]
    return started


def _revision_order(label: str | None) -> tuple[str, tuple[int, ...]] | None:
    """`8`, `v1.10` and `C` have an order among their own kind; `final` has none."""
    if label and (numbered := re.fullmatch(r"(\D*)(\d+(?:[.-]\d+)*)", label)):
        return numbered[1].casefold().strip(" ._-"), tuple(map(int, re.split(r"[.-]", numbered[2])))
    if label and re.fullmatch(r"[A-Za-z]", label):
        return "<letter>", (ord(label.upper()),)
    return None


def _comparable(orders: list[tuple[str, tuple[int, ...]]]) -> bool:
    return len({kind for kind, _ in orders}) == 1
