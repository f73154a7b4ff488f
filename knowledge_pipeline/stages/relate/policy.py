"""Turns what is known about texts into relations between documents, each with an action."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import replace
from datetime import datetime

from knowledge_pipeline.model.relations import Action, Evidence, Kind, Match, Relation
from knowledge_pipeline.stages.relate.documents import Document

DETECTOR = "detector-3"  # raise it when a threshold or a rule changes: everything is then judged again

_WITHOUT_DIFFERENCE: dict[Kind, Action] = {
    "byte_exact": "LINK_AS_COPY",
    "normalized_exact": "LINK_AS_COPY",
    "near": "LINK_AS_VERSION",
    "contained": "MARK_CONTAINMENT",
    "semantic": "QUARANTINE_FOR_REVIEW",
}


def among_copies(holders: list[Document], now: datetime) -> Iterator[Relation]:
    """n documents with one text get n - 1 relations: each to the first that is most like it."""
    levels: tuple[Callable[[Document], Hashable], ...] = (
        lambda document: (document.terms, document.raw_digest),
        lambda document: document.terms,
        lambda document: document.raw_digest,
        lambda document: None,
    )
    for level in levels:
        firsts: dict[Hashable, Document] = {}
        for document in holders:
            if (first := firsts.setdefault(level(document), document)) is not document:
                kind: Kind = "byte_exact" if first.raw_digest == document.raw_digest else "normalized_exact"
                yield _relation(document, first, kind, Evidence(resemblance=1.0), now)
        holders = list(firsts.values())


def of_match(match: Match, in_a: list[Document], in_b: Iterable[Document], now: datetime) -> Relation:
    """One pair stands for all copies of the two texts: one under the same terms, if there is such a pair."""
    a_by_terms, b_by_terms = ({d.terms: d for d in sorted(side, reverse=True)} for side in (in_a, in_b))
    alike = [(a, b_by_terms[terms]) for terms, a in a_by_terms.items() if terms in b_by_terms]
    a, b = min(alike, key=sorted, default=(in_a[0], min(b_by_terms.values())))
    if match.kind != "contained" and a < b:
        a, b = b, a
    return _relation(a, b, match.kind, match.evidence, now)


def _relation(a: Document, b: Document, kind: Kind, evidence: Evidence, now: datetime) -> Relation:
    in_terms = tuple(name for (name, own), (_, other) in zip(a.terms, b.terms, strict=True) if own != other)
    evidence = replace(evidence, in_terms=in_terms)
    measure = {"contained": evidence.containment, "semantic": evidence.cosine}.get(kind, evidence.resemblance)
    return Relation(
        from_id=a.id,
        to_id=b.id,
        from_text=a.text,
        to_text=b.text,
        kind=kind,
        action=_action(kind, evidence),
        confidence=measure or 0.0,
        evidence=evidence,
        decided_by=DETECTOR,
        decided_at=now,
    )


def _action(kind: Kind, evidence: Evidence) -> Action:
    if evidence.in_terms:
        return "SHARE_PHYSICAL_BLOB_ONLY" if kind == "byte_exact" else "KEEP_SEPARATE"
    if evidence.in_text == ("wording",):
        return "QUARANTINE_FOR_REVIEW"  # no rule tells "promptly" for "quickly" from "open" for "close"
    return "KEEP_SEPARATE" if evidence.in_text else _WITHOUT_DIFFERENCE[kind]
