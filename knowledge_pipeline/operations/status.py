"""The health of each collection, and what needs a person."""

from datetime import datetime

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.releases import Generation, Offender, Verdict
from knowledge_pipeline.operations.publish import obstacles, rollback_hold
from knowledge_pipeline.sources.inbox import set_aside
from knowledge_pipeline.stages.identify.rules import rules_without_match
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.registry import AT_SOURCE, QUARANTINED, Registry
from knowledge_pipeline.workers.run import Run, steadily


class Finding(Struct, frozen=True, kw_only=True):
    """One thing that a person may decide."""

    kind: str  # a gate, `deletion`, `access`, `order`, `quarantine`, `rollback` or `model`
    id: str | None  # what `kp approve` records; None if approving cannot clear it
    source: str | None = None
    path: str | None = None
    reason: str
    next_action: str = ""
    offenders: tuple[Offender, ...] = ()


class SourceStatus(Struct, frozen=True):
    problem: str | None
    last_change: datetime | None
    excluded: dict[str, int]  # by reason
    unmatched_rules: list[str]
    set_aside: list[str]  # events that could not be applied


class CollectionStatus(Struct, frozen=True, kw_only=True):
    generation: str | None  # the active one
    candidate: str | None
    waiting: list[str]  # why the candidate is not published, where that needs no person
    documents: int
    chunks: int
    at_source: int
    not_in_force: int
    verdicts: list[Verdict]  # of the candidate if there is one, else of the active generation
    blocked: list[Finding]
    held: list[Finding]
    quarantined: list[Finding]
    sources: dict[str, SourceStatus]

    @property
    def needs_person(self) -> bool:
        return bool(self.blocked or self.held)


@steadily
def collection_status(run: Run, collection: str) -> CollectionStatus:
    active, waiting = run.active(collection), candidate(run, collection)
    registry = Registry.newest(run.store, collection, run.now)
    stops = (
        list(obstacles(run, collection, waiting)) if waiting else list(filter(None, [rollback_hold(run, collection)]))
    )
    judged = waiting or active
    could_serve = pl.col("version").is_not_null() & (pl.col("state") != "hidden")
    objects = registry.objects(AT_SOURCE).select("document_id", could_serve=could_serve).collect()
    return CollectionStatus(
        generation=active.generation if active else None,
        candidate=waiting.generation if waiting else None,
        waiting=[stop.reason for stop in stops if not stop.needs_person],
        documents=active.documents if active else 0,
        chunks=active.chunks if active else 0,
        at_source=len(objects),
        not_in_force=_not_in_force(run, collection, registry, judged, objects.filter("could_serve")["document_id"]),
        verdicts=list(run.generations(collection).verdicts(judged).values()) if judged else [],
        blocked=[
            Finding(
                kind=stop.kind,
                id=stop.finding,
                reason=stop.reason,
                next_action=stop.verdict.next_action if stop.verdict else "`kp approve` lets releases go on.",
                offenders=stop.verdict.offenders if stop.verdict else (),
            )
            for stop in stops
            if stop.needs_person
        ],
        held=_held(registry, objects.filter(pl.col("document_id").is_duplicated())["document_id"]),
        quarantined=[
            Finding(
                kind="quarantine", id=row.quarantine_finding, source=row.source, path=row.path, reason=row.reason or ""
            )
            for row in registry.read(QUARANTINED)
        ],
        sources={source: _source_status(run, source) for source in run.settings.sources_of(collection)},
    )


def _not_in_force(run: Run, collection: str, registry: Registry, built: Generation | None, files: pl.Series) -> int:
    """`files` has the document id of each file that could serve. What is built, and untouched since, is not read."""
    if not built:
        return 0
    held = run.generations(collection).held(built).select("document_id").collect().to_series()
    touched = list(registry.touched_since(built.manifest.content))
    doubtful = files.filter(files.is_duplicated() | ~files.is_in(held.implode()) | files.is_in(touched))
    if doubtful.is_empty():
        return 0
    served, unclear = registry.served(doubtful)
    return sum(document_id not in unclear for document_id in doubtful) - len(served)


def _held(registry: Registry, with_several_files: pl.Series) -> list[Finding]:
    advice = {
        "deletion": "They still serve. Put the files back, or confirm with `kp approve --kind deletion`.",
        "access": "They keep their old access. Fix the rule or sidecar, or confirm with `kp approve --kind access`.",
    }
    findings = [
        Finding(
            kind=h.kind, id=h.finding, source=row.source, path=row.path, reason=h.reason, next_action=advice[h.kind]
        )
        for row in registry.read(pl.col("hold").is_not_null())
        if (h := row.hold) and not registry.approved(h.finding)
    ]
    unclear = registry.served(with_several_files)[1] if len(with_several_files) else {}
    reason = "these files are versions of one document, in no clear order"
    advice_on_order = "Give each a `revision` or a `valid_from`, or archive all but one."
    return findings + [
        Finding(kind="order", id=None, path=files, reason=reason, next_action=advice_on_order)
        for files in unclear.values()
    ]


def _source_status(run: Run, source: str) -> SourceStatus:
    mark = run.store.mark(run.settings.tenant_of(source), "capture", source)
    snapshots = run.store.snapshots[run.store.place_of(source)].latest().filter(state="excluded")
    excluded = dict(snapshots.group_by("reason").len().sort("len", "reason", descending=[True, False]).collect().rows())
    events = [f"{event.file}, line {event.line}: {event.reason}" for event in set_aside(run.store, source)]
    unmatched = rules_without_match(run, source) if mark and not mark.problem else []
    return SourceStatus(mark.problem if mark else None, mark.at if mark else None, excluded, unmatched, events)
