"""Records or undoes what a person knows about how documents relate."""

from collections.abc import Sequence
from copy import replace

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.decisions import Decision, RelationKind
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.force import Succession
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.operations.deciding import decision, lifted
from knowledge_pipeline.operations.subjects import find_document, source_and_path
from knowledge_pipeline.stages.identify.separated import history_of, rename_subject
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run


def relate(
    run: Run, collection: str, relation: RelationKind, names: Sequence[str], reason: str = "", *, undo: bool = False
) -> list[Decision]:
    """Relates the first named document to each of the others. A newer decision about a pair replaces the older."""
    if (len(names) == 1) != (relation == "suppress"):
        raise UsageError("`suppress` takes one document, and the other relations take two or more.")
    registry = Registry.newest(run.store, collection, run.now)
    first, *others = (max(find_document(registry, name), key=lambda row: (row.at_source, row.seq)) for name in names)
    if not any(other.source_object_id == first.source_object_id for other in others):
        rows = [_decision(relation, first, other, reason) for other in others] or [
            _decision(relation, first, None, reason)
        ]
    elif relation == "separate" and len(names) == 2:
        rows = [_against_rename(registry, first, names, reason)]
    else:
        raise UsageError(f"{first.path} cannot be related to itself.")
    if undo:
        rows = _undone(registry, relation, first, {row.subject for row in rows}, reason)
    elif relation in ("same", "supersedes"):
        _refuse_circles(registry, first, others)
    if relation == "same" and not undo:
        _refuse_escapes(registry, first, others)
    run.store.decisions[collection].append(rows)
    return rows


def _decision(relation: RelationKind, row: Registration, other: Registration | None, reason: str) -> Decision:
    return decision(
        "relate",
        ids.digest(sorted(either.source_object_id for either in (row, other) if either)),
        reason,
        relation=relation,
        document_id=row.document_id,
        source_object_id=row.source_object_id,
        source=row.source,
        path=row.path,
        other_document_id=other.document_id if other else None,
        other_source_object_id=other.source_object_id if other else None,
    )


def _against_rename(registry: Registry, row: Registration, names: Sequence[str], reason: str) -> Decision:
    """The two names lead to one object, as its path of today and an earlier one."""
    earlier = {source_and_path(registry, name)[1] for name in names} - {row.path}
    before = [old for old in history_of(registry, row.source_object_id) if old.path in earlier]
    if len(earlier) != 1 or not before or not row.at_source:
        raise UsageError(f"{row.path} cannot be related to itself. To take a rename back, name its new and old paths.")
    if given := row.native_id or row.business_id:
        raise UsageError(f"Its id {given} says which document {row.path} is. Give it another id at its source.")
    return replace(_decision("separate", before[-1], row, reason), subject=rename_subject(before[-1]))


def _undone(
    registry: Registry, relation: RelationKind, first: Registration, subjects: set[str], reason: str
) -> list[Decision]:
    standing = [d for d in registry.decisions if d.relation == relation and not d.lifted]
    rows = [d for d in standing if d.subject in subjects]
    if relation == "suppress":  # it covers the whole document, whichever of its files was named then
        rows += [d for d in standing if d.document_id == first.document_id and d not in rows]
        rows = [replace(d, document_id=first.document_id) for d in rows]
    if not rows:
        raise UsageError(f"No `{relation}` decision stands for these documents. `kp duplicates` lists decisions.")
    if relation == "same":
        # A later one named the document that `first` is about to leave, and its file would stay behind there.
        for d in standing:
            if d.other_source_object_id == first.source_object_id and d.seq > rows[0].seq:
                raise UsageError(f"{d.path} was since declared the same as {first.path}. Undo that decision first.")
    return [lifted(d, reason) for d in rows]


def _refuse_circles(registry: Registry, first: Registration, others: list[Registration]) -> None:
    """In a circle every file would be superseded, and none would serve."""
    named = {other.source_object_id for other in others}
    kept = [pair for pair in registry.supersessions if not (pair[0] in named and pair[1] == first.source_object_id)]
    if first.source_object_id in Succession(kept).behind(named):
        raise UsageError(f"{first.path} is already superseded through these documents. Undo that decision first.")


def _refuse_escapes(registry: Registry, first: Registration, others: list[Registration]) -> None:
    """A revoke or a legal hold binds to the document id, which `same` replaces."""

    def binding(row: Registration) -> set[tuple[str, str]]:
        own = (d for d in registry.decisions if d.document_id == row.document_id and not d.lifted)
        return {(d.kind, d.principal or "") for d in own if d.kind in ("revoke", "legal_hold")}

    for other in others:
        if lost := binding(first) - binding(other):
            kind = min(lost)[0].replace("_", " ")
            raise UsageError(f"{first.path} would lose its {kind}. Put the same on {other.path} first, or lift it.")
