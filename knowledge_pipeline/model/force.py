"""Which version of a document is in force, for whom. Every path to a reader goes through these rules."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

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
    if row.state not in ("live", "quarantined"):
        return None
    return next((v for v in (row.version, row.standby) if v and has_started(v, now)), None)


class Revocations:
    """What people have taken away. A revoke binds to a document's id, to its path and to its content."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self.everywhere: set[str] = set()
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
                bindings = [d.document_id]
            for binding in bindings:
                self._denied.setdefault(binding, []).append(d.principal)

    def apply(self, entry: Entry) -> Entry | None:
        document, content = entry.document_id, entry.version.raw_digest
        bindings = (document, (entry.source, entry.path), content, (document, content))
        principals = [principal for binding in bindings for principal in self._denied.get(binding, ())]
        if None in principals:
            return None
        if not principals:
            return entry
        denied = (*entry.access.deny, *filter(None, principals))
        return replace(entry, access=Access.of(entry.access.allow, denied))


def in_force(rows: Sequence[Registration], revocations: Revocations, now: datetime) -> Entry | None:
    """What to serve for one document, given the current row of each of its source objects.

    An ended version still supersedes older ones, so that an expiry never brings old text back.
    """
    started = [(row, version) for row in rows if (version := started_version(row, now))]
    if not started:
        return None
    row, version = newest(started)
    ends = [moment for moment in (version.metadata.valid_to, row.withdraw_at) if moment]
    if has_ended(version, now) or any(moment <= now for moment in ends):
        return None
    return revocations.apply(Entry.of(row, version, min(ends, default=None)))


def restricted(entry: Entry, rows: Sequence[Registration], revocations: Revocations, now: datetime) -> Entry | None:
    """An entry chosen earlier, less everything that has been taken away since. It never gains anything."""
    row = next((row for row in rows if row.source_object_id == entry.source_object_id), None)
    if row is None or row.state not in ("live", "quarantined"):
        return None
    current = started_version(row, now)
    if current is None or has_ended(current, now):
        return None
    same = current.document_version_id == entry.version.document_version_id
    own_end = None if same else entry.expires_at
    ends = [moment for moment in (own_end, current.metadata.valid_to, row.withdraw_at) if moment]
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
    """Orders files by `valid_from`, then by revision label. File dates say nothing: copying changes them."""
    for key in (lambda v: v.metadata.valid_from, lambda v: _revision_order(v.metadata.revision)):
        keys: list[Any] = [key(version) for _, version in started]
        if len(started) > 1 and None not in keys and (not isinstance(keys[0], tuple) or _comparable(keys)):
            started = [candidate for candidate, value in zip(started, keys, strict=True) if value == max(keys)]
    if len({(version.text_digest, row.access) for row, version in started}) > 1:
        raise UnclearOrder(", ".join(sorted(row.path for row, _ in started)))
    return min(started, key=lambda candidate: candidate[0].path)


def _revision_order(label: str | None) -> tuple[str, tuple[int, ...]] | None:
    """`8`, `v1.10` and `C` have an order among their own kind; `final` has none."""
    if label and (numbered := re.fullmatch(r"(\D*)(\d+(?:[.-]\d+)*)", label)):
        return numbered[1].casefold().strip(" ._-"), tuple(map(int, re.split(r"[.-]", numbered[2])))
    if label and re.fullmatch(r"[A-Za-z]", label):
        return "<letter>", (ord(label.upper()),)
    return None


def _comparable(orders: list[tuple[str, tuple[int, ...]]]) -> bool:
    return len({kind for kind, _ in orders}) == 1
