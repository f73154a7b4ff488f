"""Lists how documents relate: what the detector found, overruled by what people decided."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import get_args

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.decisions import Decision, RelationKind
from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.model.globs import matches
from knowledge_pipeline.model.relations import Action, Evidence, Kind, Relation
from knowledge_pipeline.store.registry import AT_SOURCE, Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

KINDS: tuple[str, ...] = (*get_args(Kind), *get_args(RelationKind))
_DECIDED: dict[RelationKind, Action] = {
    "same": "LINK_AS_VERSION",
    "supersedes": "LINK_AS_VERSION",
    "split": "LINK_AS_VERSION",
    "merge": "LINK_AS_VERSION",
    "copy": "LINK_AS_COPY",
    "translation": "LINK_AS_TRANSLATION",
    "separate": "KEEP_SEPARATE",
    "suppress": "SUPPRESS_FROM_RETRIEVAL",
}
# What needs a person comes first, and what needs nothing last.
ACTIONS: tuple[Action, ...] = (
    *("QUARANTINE_FOR_REVIEW", "LINK_AS_COPY", "LINK_AS_VERSION", "MARK_CONTAINMENT", "LINK_AS_TRANSLATION"),
    *("SUPPRESS_FROM_RETRIEVAL", "SHARE_PHYSICAL_BLOB_ONLY", "KEEP_SEPARATE"),
)


class Member(Struct, frozen=True, order=True):
    source: str
    path: str
    document_id: str
    at_source: bool


class Link(Struct, frozen=True, kw_only=True):
    """One relation. `document` is the copy, the part or the later one, or the one that a person named first."""

    document: Member
    other: Member | None  # None for `suppress`
    kind: Kind | RelationKind
    action: Action
    confidence: float
    evidence: Evidence | None  # the detector's, also where a person has overruled it
    by_person: bool = False
    decided_by: str
    decided_at: datetime
    reason: str = ""

    @property
    def members(self) -> list[Member]:
        return [self.document, self.other] if self.other else [self.document]


class Group(Struct, frozen=True):
    """Documents that relations with one action connect."""

    action: Action
    documents: list[Member]
    relations: list[Link]


def relations_of(run: Run, collection: str, document_id: str) -> list[Link]:
    """The relations in which one document takes part, on either side."""
    return _links(run, collection, document_id)


def groups(
    run: Run, collection: str, globs: Sequence[str] = (), kinds: Sequence[str] = (), actions: Sequence[str] = ()
) -> list[Group]:
    """A path selects whole groups, so that it shows every copy of a file and not only the first."""
    kinds = [_known("kind", kind, KINDS) for kind in kinds]
    actions = [_known("action", action, ACTIONS) for action in actions]
    by_action: dict[Action, list[Link]] = defaultdict(list)
    for link in _links(run, collection):
        if link.kind in (kinds or KINDS) and link.action in (actions or ACTIONS):
            by_action[link.action].append(link)
    found = [
        Group(action, sorted({member for link in links for member in link.members}), links)
        for action in ACTIONS
        for links in sorted(_connected(by_action[action]), key=len, reverse=True)
    ]
    return [
        group
        for group in found
        if not globs or any(matches(member.path, globs) or member.document_id in globs for member in group.documents)
    ]


def _known(what: str, value: str, known: Sequence[str]) -> str:
    spellings = {name.lower(): name for name in known}
    if not (name := spellings.get(value.lower().replace("-", "_"))):
        raise UsageError(f"There is no {what} {value!r}. {suggest(value, spellings)}")
    return name


def _connected(links: list[Link]) -> Iterable[list[Link]]:
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parent
        return name

    for link in links:
        parents[root(link.document.document_id)] = root(link.members[-1].document_id)
    connected = defaultdict(list)
    for link in links:
        connected[root(link.document.document_id)].append(link)
    return connected.values()


def _links(run: Run, collection: str, only: str | None = None) -> list[Link]:
    registry, table = Registry.newest(run.store, collection, run.now), run.store.relations[collection]
    on_key = [(pl.col("from_id") == pl.lit(only)) | (pl.col("to_id") == pl.lit(only))] if only else []
    detected = {frozenset((r.from_id, r.to_id)): r for r in table.read(table.latest(*on_key).filter(~pl.col("ended")))}
    decided = [d for d in registry.decisions if d.relation and not d.lifted]
    decided = [d for d in decided if d.source_object_id != d.other_source_object_id]  # else it took a rename back
    objects = {name for d in decided for name in (d.source_object_id, d.other_source_object_id) if name}
    # A decision is about files, which `same` moves from one document to another.
    by_object = _members(registry, "source_object_id", objects)
    by_document = _members(registry, "document_id", set().union(*detected))
    links = []
    for decision in decided:
        if document := by_object.get(decision.source_object_id or ""):
            other = by_object.get(decision.other_source_object_id or "")
            pair = frozenset(member.document_id for member in (document, other) if member)
            if (other or not decision.other_source_object_id) and (only is None or only in pair):
                links.append(_decided(decision, document, other, detected.pop(pair, None)))
    for relation in detected.values():
        a, b = by_document.get(relation.from_id), by_document.get(relation.to_id)
        if a and b and a.at_source and b.at_source:  # a deletion shows here before the stage has run
            links.append(_detected(relation, a, b))
    return sorted(links, key=lambda link: link.members)


def _members(registry: Registry, column: str, names: set[str]) -> dict[str, Member]:
    """Of several files of one document, the newest that is at its source stands for it."""
    rows = registry.objects(among(column, names)).with_columns(at_source=AT_SOURCE).sort("at_source", "seq", "path")
    found = rows.select(pl.col(column).alias("name"), *Member.__struct_fields__).collect().rows()
    return {name: Member(*member) for name, *member in found}


def _detected(relation: Relation, document: Member, other: Member) -> Link:
    return Link(
        document=document,
        other=other,
        kind=relation.kind,
        action=relation.action,
        confidence=relation.confidence,
        evidence=relation.evidence,
        decided_by=relation.decided_by,
        decided_at=relation.decided_at,
    )


def _decided(decision: Decision, document: Member, other: Member | None, overruled: Relation | None) -> Link:
    assert decision.relation
    return Link(
        document=document,
        other=other,
        kind=decision.relation,
        action=_DECIDED[decision.relation],
        confidence=1.0,
        evidence=overruled.evidence if overruled else None,
        by_person=True,
        decided_by=decision.decided_by,
        decided_at=decision.decided_at,
        reason=decision.reason,
    )


def describe(link: Link, other_name: str | None = None) -> str:
    """What follows the path of `link.document` in a sentence about it."""
    other = other_name or (link.other.path if link.other else "")
    said = _PHRASES[link.kind].format(other=other, share=f"{int(link.confidence * 100)}%", cosine=link.confidence)
    if link.by_person:
        return f"{said} ({link.decided_by}, {link.decided_at:%Y-%m-%d}{': ' if link.reason else ''}{link.reason})"
    differences = (*link.evidence.in_text, *link.evidence.in_terms) if link.evidence else ()
    return f"{said}; differs in {', '.join(differences)}" if differences else said


_PHRASES = {
    "byte_exact": "has the same bytes as {other}",
    "normalized_exact": "has the same text as {other}",
    "near": "is {share} like {other}",
    "contained": "is {share} contained in {other}",
    "semantic": "may be a translation of {other} (cosine {cosine:.2f})",
    "same": "is the same document as {other}",
    "supersedes": "supersedes {other}",
    "copy": "is a copy of {other}",
    "translation": "is a translation of {other}",
    "split": "was split into {other}",
    "merge": "was merged from {other}",
    "separate": "is separate from {other}",
    "suppress": "is kept out of search",
}
