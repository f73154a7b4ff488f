"""The index admits exactly those whom the registry admits. Nobody can override this gate."""

from collections.abc import Iterator

from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.model.access import EVERYONE, Access, held_by
from knowledge_pipeline.model.force import restricted
from knowledge_pipeline.model.releases import Entry, Offender
from knowledge_pipeline.model.rows import Filter, Terms
from knowledge_pipeline.model.words import count
from knowledge_pipeline.search.guard import access_filter

_CANARY_DOCUMENTS = 12
_OUTSIDER = "canary:outsider"


def acl_parity(seen: Inspection) -> Judgement:
    misread = seen.misread("access")
    canaries = list(_canaries(seen))
    faults = [*misread, *_against_registry(seen), *(fault for fault in canaries if fault)]
    if seen.generation.kind != "content":  # no other gate reads it back, and a row left behind is a leak
        misread += seen.misread("content")
        faults += seen.misread("content")
    examined = sum(entry is not None for entry in seen.examined.values())
    metrics = {"documents_checked": examined, "canary_queries": len(canaries), **seen.fault_metrics(len(misread))}
    if faults:
        advice = "Run `kp sync --full`, which builds afresh from the registry. This gate cannot be overridden."
        return Judgement("failed", "access in the index differs from the registry", advice, faults, metrics)
    asked = count(len(canaries), "canary query", "canary queries")
    summary = f"access matches in {count(examined, 'document')}; {asked} found nothing"
    return Judgement("passed", summary, metrics=metrics)


def _against_registry(seen: Inspection) -> Iterator[Offender]:
    registry = seen.registry
    held = {document_id: entry for document_id, entry in seen.examined.items() if entry}
    rows = registry.documents(held)
    exact = registry.served(held)[0] if seen.generation.kind == "content" else {}
    for document_id, entry in held.items():
        widest = restricted(entry, rows[document_id], registry.revocations, registry.cursor.at)
        if not widest or not entry.access.is_within(widest.access):
            yield Offender(entry.path, "is open more widely than the registry allows")
        elif document_id in exact and entry.access != exact[document_id].access:
            yield Offender(entry.path, "has other access than the registry")


def _canaries(seen: Inspection) -> Iterator[Offender | None]:
    """Asks for restricted documents, by their own words and vectors, as callers who must not find them.

    Hybrid search fuses these two legs and can find nothing that they do not.
    """
    closed = [entry for entry in seen.examined.values() if entry and entry.access != Access((EVERYONE,))]
    seen.random().shuffle(closed)
    closed.sort(key=lambda entry: entry.document_id not in seen.changed)
    chosen = {entry.document_id: entry for entry in closed[:_CANARY_DOCUMENTS]}
    before = seen.generations.entries(seen.active, chosen) if seen.active and chosen else {}
    first = {r.document_id: (r, v) for batch in seen.index.read(chosen) for r, v in zip(*batch, strict=True)}
    for document_id, (row, vector) in first.items():
        only = Filter(must=(Terms("document_id", frozenset([document_id])),))
        for caller in _shut_out(chosen[document_id], before.get(document_id)):
            guard = only & access_filter(caller, seen.registry.cursor.at)
            for mode, hits in (
                ("keyword", seen.index.keyword(row.text[:200], guard, 1)),
                ("vector", seen.index.vector(vector, guard, 1)),
            ):
                names = ", ".join(sorted(caller))
                yield Offender(row.path, f"is found by a {mode} search as {names}") if hits else None


def _shut_out(entry: Entry, earlier: Entry | None) -> list[frozenset[str]]:
    """An outsider, denied principals who hold all that is allowed, and those whose access was withdrawn."""
    callers = [
        [_OUTSIDER],
        *([denied, *entry.access.allow] for denied in entry.access.deny[:3]),
        *([allowed] for allowed in (earlier.access.allow if earlier else ())),
    ]
    return [held for held in map(held_by, callers) if not entry.access.permits(held)][:6]
