"""Records or undoes what a person knows about how documents relate."""

from collections.abc import Sequence

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.decisions import Decision, RelationKind
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.operations.decisions import decision, lifted
from knowledge_pipeline.operations.subjects import find_document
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
    if any(other.source_object_id == first.source_object_id for other in others):
        raise UsageError(f"{first.path} cannot be related to itself.")
    rows = [_decision(relation, first, other, reason) for other in others] or [_decision(relation, first, None, reason)]
    if undo:
        subjects = {row.subject for row in rows}
        standing = (d for d in registry.decisions if d.relation == relation and not d.lifted)
        if not (rows := [lifted(d, reason) for d in standing if d.subject in subjects]):
            raise UsageError(f"No `{relation}` decision stands for these documents. `kp duplicates` lists decisions.")
    elif relation in ("same", "supersedes"):
        _refuse_circles(registry, first, others)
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


def _refuse_circles(registry: Registry, first: Registration, others: list[Registration]) -> None:
    """In a circle every file would be superseded, and none would serve."""
    reached = {other.source_object_id for other in others}
    pairs = [
        (newer, older)
        for newer, older in registry.supersessions
        if not (older == first.source_object_id and newer in reached)
    ]
    while more := {older for newer, older in pairs if newer in reached} - reached:
        reached |= more
    if first.source_object_id in reached:
        raise UsageError(f"{first.path} is already superseded through these documents. Undo that decision first.")
