"""The change sensor, which asks for whichever job has work, and the publish sensor, which moves the pointer."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import dagster as dg

from knowledge_pipeline.defs import metadata
from knowledge_pipeline.defs.background import Background
from knowledge_pipeline.defs.graph import SERVING
from knowledge_pipeline.defs.nightly import continue_the_night
from knowledge_pipeline.defs.openlineage import Lineage
from knowledge_pipeline.defs.resources import AFTER_TAG, Pipeline
from knowledge_pipeline.defs.tick import Target, Tick
from knowledge_pipeline.operations.alerts import heartbeat, notify
from knowledge_pipeline.operations.plan import can_publish, needs_build, plan_source
from knowledge_pipeline.operations.publish import obstacles, publish, upkeep
from knowledge_pipeline.stages.index.stage import INDEX, candidate
from knowledge_pipeline.stages.relate.stage import RELATE
from knowledge_pipeline.workers.run import Run

# A release takes about eight commits to `marks`, the table that grows fastest.
_MAINTAIN_AFTER_COMMITS, _MAINTAIN_AFTER_SECONDS = 120, 3600


class _Found(NamedTuple):
    pending: bool
    problem: str | None = None
    buildable: bool = False  # of a collection: an ingest of any one source can lead to a candidate


def change_sensor(pipeline: Pipeline, jobs: Mapping[str, Any], status: dg.DefaultSensorStatus) -> dg.SensorDefinition:
    background = Background[Target, _Found]()

    @dg.sensor(
        name=pipeline.name("change_sensor"),
        description="Lists each source, and asks for a run of whichever job has pending work.",
        jobs=[jobs["ingest"], jobs["release"], jobs["maintenance"]],
        minimum_interval_seconds=_interval(pipeline.settings.automation.scan_interval_seconds),
        default_status=status,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(pipeline, context)
        continue_the_night(tick)
        tasks = {("ingest", name): partial(_source_work, tick.run, name) for name in tick.sources}
        for name in tick.collections:
            ingesting = any(tick.busy("ingest", source) for source in tick.run.settings.sources_of(name))
            tasks["release", name] = partial(_release_work, tick.run, name, ingesting)
        idle = {target: task for target, task in tasks.items() if not tick.busy(*target)}
        _request(tick, tick.answers(background, idle))
        _maintain_when_due(tick)
        return tick.result("Nothing new is pending.")

    return sensor


def _request(tick: Tick, answers: Iterable[tuple[Target, _Found]]) -> None:
    """A release is asked for along with the ingest that it follows, so that its slow start overlaps that run."""
    started: set[str] = set()
    for (job, partition), found in answers:  # sources come first
        if found.problem:
            tick.notes.append(f"The source {partition} cannot be read in full: {found.problem}.")
        if found.pending:
            if tick.request(job, partition) and job == "ingest":
                started.add(partition)
        elif found.buildable and (sources := started.intersection(tick.run.settings.sources_of(partition))):
            tick.request(job, partition, {AFTER_TAG: " ".join(sorted(sources))})


def _interval(seconds: int) -> int:
    """The daemon looks every 5 seconds, and would miss its turn by milliseconds with an interval of exactly that."""
    return max(1, seconds - 2)


def _source_work(run: Run, source: str) -> _Found:
    plan = plan_source(run, source)
    heartbeat(run, source)
    return _Found(plan.first_stage is not None, plan.scan.problem)


def _release_work(run: Run, collection: str, ingesting: bool) -> _Found:
    """One slow source holds up no other's changes, but half of its own ingest is no reason for a run."""
    if INDEX.inputs(run, collection) is None:  # a source has yet to be embedded under today's contracts
        return _Found(False)
    if not any(run.store.mark(run.settings.tenant_of(s), "embed", s) for s in run.settings.sources_of(collection)):
        return _Found(False)
    if ingesting and RELATE.pending(run, collection):
        return _Found(INDEX.pending(run, collection), buildable=True)
    return _Found(needs_build(run, collection), buildable=True)


def _maintain_when_due(tick: Tick) -> None:
    memory, now, version = tick.memory, time.time(), tick.run.store.marks.version()
    memory.maintained_at = memory.maintained_at or now
    commits, waited = abs(version - memory.maintained_version), now - memory.maintained_at
    due = commits >= _MAINTAIN_AFTER_COMMITS or (commits and waited >= _MAINTAIN_AFTER_SECONDS)
    if due and tick.request("maintenance"):
        memory.maintained_at, memory.maintained_version = now, version


class _Served(NamedTuple):
    news: dict[str, Any] | None  # of a release that the UI does not show yet
    note: str


def publish_sensor(pipeline: Pipeline, jobs: Mapping[str, Any], status: dg.DefaultSensorStatus) -> dg.SensorDefinition:
    background = Background[Target, _Served]()

    @dg.sensor(
        name=pipeline.name("publish_sensor"),
        description="Releases restrictions at once, and a candidate when it has passed every gate.",
        job=jobs["publish"],
        minimum_interval_seconds=1,
        default_status=status,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(pipeline, context)
        run, reported = tick.run, tick.memory.reported
        # Also while a run that will publish is in flight: a restriction waits for no build.
        tasks = {("publish", name): partial(_serve, run, name, reported.get(name)) for name in tick.collections}
        for (_, collection), served in tick.answers(background, tasks):
            tick.notes.append(f"{collection}: {served.note}.")
            if served.news:
                reported[collection] = served.news["generation"]
                key = pipeline.key(SERVING)
                tick.events.append(dg.AssetMaterialization(key, partition=collection, metadata=served.news))
        return tick.result("There is no collection.")

    return sensor


def _serve(run: Run, collection: str, reported: str | None) -> _Served:
    """It is done here and not in a run, which would take longer to start than the whole of this takes."""
    try:
        upkeep(run, collection)
        if can_publish(run, collection):
            with Lineage(run.settings).of(run, SERVING, collection):
                publish(run, collection)
    finally:
        notify(run, collection)
    active, waiting = run.active(collection), candidate(run, collection)
    note = f"{active.generation} serves" if active else "no release yet"
    if waiting:
        reasons = "; ".join(obstacle.reason for obstacle in obstacles(run, collection, waiting))
        note += f"; {waiting.generation} waits: {reasons or 'it is next'}"
    is_new = active and active.generation != reported
    return _Served(metadata.of_release(run, collection, active) if active and is_new else None, note)
