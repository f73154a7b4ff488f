"""Which version of a document is in force, for whom. Every path to a reader goes through these rules."""

import re
from collections.abc import Collection, Iterable, Sequence
from copy import replace
from datetime import datetime
from typing import Any

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.records import Registration, Version
from knowledge_pipeline.model.releases import Entry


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
    return row.reason != "purged" and not any(v and has_started(v, until) for v in (row.version, row.standby))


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


class Revocations:
    """What people have taken away. A revoke binds to a document's id, to its path and to its content."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self.everywhere: set[str] = set()
        self.reordered: set[str | None] = set()  # the source objects that a person has put behind another
        self._denied: dict[object, list[str | None]] = {}  # None stands for all principals
        for d in decisions:
            bindings: list[object] = []
            if d.lifted:
                continue
            if d.kind == "revoke" and d.document_id:
                bindings = [d.document_id, (d.source, d.path), d.raw_digest]
            elif d.kind == "revoke" and d.principal:
                self.everywhere.add(d.principal)
            elif d.kind == "purge":
                bindings = [(d.document_id, d.raw_digest)]
            elif d.relation == "suppress":
                bindings = [d.document_id, d.source_object_id]
            elif d.relation in ("same", "supersedes"):
                self.reordered.add(d.other_source_object_id)
            for binding in bindings:
                self._denied.setdefault(binding, []).append(d.principal)

    def apply(self, entry: Entry) -> Entry | None:
        document, content = entry.document_id, entry.version.raw_digest
        bindings = (document, entry.source_object_id, (entry.source, entry.path), content, (document, content))
        principals = [principal for binding in bindings for principal in self._denied.get(binding, ())]
        if None in principals:
            return None
        if not principals:
            return entry
        denied = (*entry.access.deny, *filter(None, principals))
        return replace(entry, access=Access.of(entry.access.allow, denied))


def in_force(rows: Sequence[Registration], revocations: Revocations, now: datetime) -> Entry | None:
    """What to serve for one document, given the current row of each of its source objects.

    An ended or hidden version still supersedes older ones, so that an expiry or a typo never brings old text back.
    """
    if not (started := _started(rows, now)):
        return None
    row, version = newest(started)
    ends = [moment for moment in (version.metadata.valid_to, row.withdraw_at) if moment]
    if row.state == "hidden" or has_ended(version, now) or any(moment <= now for moment in ends):
        return None
    return revocations.apply(Entry.of(row, version, min(ends, default=None)))


def restricted(entry: Entry, rows: Sequence[Registration], revocations: Revocations, now: datetime) -> Entry | None:
    """An entry chosen earlier, less everything that has been taken away since. It never gains anything."""
    row = next((row for row in rows if row.source_object_id == entry.source_object_id), None)
    if row is None or row.state not in ("live", "quarantined"):
        return None
    current = started_version(row, now)
    if current is None:
        return None
    # A document ends with its newest version, also while an earlier file still stands in for that.
    by_rule = revocations.reordered.isdisjoint(other.source_object_id for other in rows)
    latest = _latest(_started(rows, now)) if by_rule else []
    deciding = [current, latest[0][1]] if len(latest) == 1 else [current]
    if any(has_ended(version, now) for version in deciding):
        return None
    same = current.document_version_id == entry.version.document_version_id
    own_end = None if same else entry.expires_at
    ends = [moment for moment in (own_end, row.withdraw_at, *(v.metadata.valid_to for v in deciding)) if moment]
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
