"""The health of each collection, and what needs a person."""

import shlex
from datetime import datetime

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.force import unordered
from knowledge_pipeline.model.releases import Generation, Offender, Verdict
from knowledge_pipeline.operations.near_names import allowed_names, near_matches
from knowledge_pipeline.operations.publish import obstacles, rollback_hold
from knowledge_pipeline.operations.retention import Doomed, Retention, retention
from knowledge_pipeline.sources.inbox import set_aside
from knowledge_pipeline.stages.identify.rules import rules_without_match
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.registry import AT_SOURCE, QUARANTINED, Registry
from knowledge_pipeline.workers.run import Run, steadily


class Finding(Struct, frozen=True, kw_only=True):
    """One thing that a person may decide."""

    kind: str  # a gate, `deletion`, `access`, `order`, `quarantine`, `retention`, `rollback` or `model`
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


class Standing(Struct, frozen=True):
    """A revoke or a legal hold that is in force."""

    kind: str
    target: str | None  # a path, a folder or a glob; None for everywhere
    principal: str | None
    reason: str
    decided_by: str
    decided_at: datetime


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
    decisions: list[Standing]
    retention: list[Doomed]
    notes: list[str]  # of what is probably a slip, and holds nothing up
    behind: str | None  # the older generation that this machine's own index has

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
    judged, doomed, pointer = waiting or active, retention(run, collection), run.engine(collection).active()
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
        held=_held(registry, objects.filter(pl.col("document_id").is_duplicated())["document_id"]) + _jump(doomed),
        quarantined=[
            Finding(
                kind="quarantine", id=row.quarantine_finding, source=row.source, path=row.path, reason=row.reason or ""
            )
            for row in registry.read(QUARANTINED)
        ],
        sources={source: _source_status(run, source) for source in run.settings.sources_of(collection)},
        decisions=_standing(registry),
        retention=doomed.coming,
        notes=_notes(run, registry),
        behind=pointer if active and pointer != active.generation and run.store.has_own_index else None,
    )


def _standing(registry: Registry) -> list[Standing]:
    """The documents of a folder were decided with it, and are not listed beside it."""
    made = [d for d in registry.decisions if d.kind in ("revoke", "legal_hold") and not d.lifted]
    with_a_place = {d.seq for d in made if d.pattern}
    shown = {(d.kind, d.pattern or d.path, d.principal): d for d in made if d.pattern or d.seq not in with_a_place}
    return [Standing(*key, d.reason, d.decided_by, d.decided_at) for key, d in shown.items()]


def _jump(doomed: Retention) -> list[Finding]:
    if not doomed.jumped_from:
        return []
    reason = f"retention waits, since the clock has jumped or nothing has run since {doomed.jumped_from:%Y-%m-%d}"
    advice = "Correct the clock. If it is right, retention goes on in 12 hours, or after `kp approve --kind retention`."
    return [Finding(kind="retention", id=doomed.finding, reason=reason, next_action=advice)]


def _notes(run: Run, registry: Registry) -> list[str]:
    allowed = allowed_names(registry)
    callers = {name for key in run.settings.server.keys.values() for name in key.principals}
    shared = set()
    for source in registry.cursor.sources:
        snapshots = run.store.snapshots[run.store.place_of(source)]
        for row in snapshots.read(snapshots.latest().filter(pl.col("signs").str.contains('"shares_sidecar"'))):
            shared.add(" and ".join(sorted((row.path, *(row.signs.shares_sidecar if row.signs else ())))))
    advice = "A sidecar describes one file: give it that file's full name, with .metadata.json added."
    return [
        *near_matches(allowed | callers, allowed),
        *(f"{files} share a sidecar. {advice}" for files in sorted(shared)),
    ]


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


def _advice(kind: str, path: str) -> str:
    if kind == "deletion":
        return "Their last text still serves. Put the files back, or confirm with `kp approve --kind deletion`."
    named = shlex.quote(f"./{path}" if path.startswith("-") else path)
    return f"Give it a rule or a sidecar, or accept the change with `kp approve --kind access {named}`."


def _held(registry: Registry, with_several_files: pl.Series) -> list[Finding]:
    findings = [
        Finding(
            kind=h.kind,
            id=h.finding,
            source=row.source,
            path=row.path,
            reason=h.reason,
            next_action=_advice(h.kind, row.path),
        )
        for row in registry.read(pl.col("hold").is_not_null())
        if (h := row.hold) and not registry.approved(h.finding)
    ]
    several = registry.standing(with_several_files) if len(with_several_files) else {}
    unclear = filter(None, (unordered(rows, registry.cursor.at) for rows in several.values()))
    reason = "these files are versions of one document, in no clear order"
    advice_on_order = "Give each a `revision` or a `valid_from`, or archive all but one."
    return findings + [
        Finding(kind="order", id=None, path=files, reason=reason, next_action=advice_on_order) for files in unclear
    ]


def _source_status(run: Run, source: str) -> SourceStatus:
    mark = run.store.mark(run.settings.tenant_of(source), "capture", source)
    snapshots = run.store.snapshots[run.store.place_of(source)].latest().filter(state="excluded")
    excluded = dict(snapshots.group_by("reason").len().sort("len", "reason", descending=[True, False]).collect().rows())
    events = [f"{event.file}, line {event.line}: {event.reason}" for event in set_aside(run.store, source)]
    unmatched = rules_without_match(run, source) if mark and not mark.problem else []
    return SourceStatus(mark.problem if mark else None, mark.at if mark else None, excluded, unmatched, events)
