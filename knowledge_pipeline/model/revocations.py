"""What people have taken away. A revoke binds to a document, to its place and to its text."""

from collections.abc import Iterable, Mapping
from copy import replace
from typing import NamedTuple

from knowledge_pipeline.model.access import CLOSED, Access, denial_names
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.releases import Entry


class Subject(NamedTuple):
    """All by which a decision can bind to one version of a file."""

    document_id: str
    source_object_id: str
    source: str
    path: str
    raw_digest: str | None
    text_digest: str | None

    @classmethod
    def of(cls, entry: Entry) -> Subject:
        own = entry.version
        return cls(entry.document_id, entry.source_object_id, entry.source, entry.path, own.raw_digest, own.text_digest)


class Revocations:
    """`visitors` are the documents that have been in each decision's place since it was made, by its subject."""

    def __init__(self, decisions: Iterable[Decision], visitors: Mapping[str, set[str]] = {}) -> None:
        self.everywhere: frozenset[str] = frozenset()
        self.reordered: set[str | None] = set()  # the source objects that a person has put behind another
        self._bound: dict[object, list[Decision]] = {}
        self._patterns: list[Decision] = []
        self._lifted: dict[tuple[str | None, str | None], int] = {}  # by document and principal
        for d in decisions:
            bindings: list[object] = []
            if d.lifted:
                self._lifted |= {(d.document_id, d.principal): d.seq} if d.kind == "revoke" else {}
            elif d.everywhere:
                self.everywhere |= denial_names([d.principal or ""])
            elif d.kind == "revoke":
                place = (d.source, d.path) if d.path else None
                bindings = [d.document_id, place, d.raw_digest, d.text_digest, *visitors.get(d.subject, ())]
                self._patterns += [d] if d.pattern else []
            elif d.kind == "purge":
                bindings = [(d.document_id, d.raw_digest)]
            elif d.relation == "suppress":
                bindings = [d.document_id, d.source_object_id]
            elif d.relation in ("same", "supersedes"):
                self.reordered.add(d.other_source_object_id)
            for binding in filter(None, bindings):
                self._bound.setdefault(binding, []).append(d)

    def __bool__(self) -> bool:
        """Whether any document is affected."""
        return bool(self._bound or self._patterns)

    def bars(self, held: Iterable[str]) -> bool:
        """Whether the caller may read nothing at all."""
        return bool(self.everywhere) and not self.everywhere.isdisjoint(denial_names(held))

    def binding(self, subject: Subject) -> list[Decision]:
        """A document whose own revoke was lifted is exempt from an earlier revoke of its folder."""
        document, source_object, source, path, content, text = subject
        bindings = (document, source_object, (source, path), content, text, (document, content))
        found = [d for binding in bindings for d in self._bound.get(binding, ())]
        found += (d for d in self._patterns if d.covers(source, path))
        return [d for d in found if not (d.pattern and self._lifted.get((document, d.principal), 0) > d.seq)]

    def narrow(self, access: Access, subject: Subject) -> Access | None:
        """None if it is taken away from all."""
        if not (principals := [d.principal for d in self.binding(subject)] if self else []):
            return access
        return None if None in principals else Access.of(access.allow, (*access.deny, *filter(None, principals)))

    def readers(self, access: Access, subject: Subject) -> Access:
        return self.narrow(access, subject) or CLOSED

    def apply(self, entry: Entry) -> Entry | None:
        access = self.narrow(entry.access, Subject.of(entry)) if self else entry.access
        if access is None:
            return None
        return entry if access is entry.access else replace(entry, access=access)
