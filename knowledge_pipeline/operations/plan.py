"""What a sync would do. Making a plan writes nothing and loads neither Dagster nor the model."""

from typing import NamedTuple

from knowledge_pipeline.gates.judge import unjudged
from knowledge_pipeline.operations.names import require_sound_names
from knowledge_pipeline.operations.publish import obstacles, upkeep_due
from knowledge_pipeline.stages.capture.scan import Scan, scan
from knowledge_pipeline.stages.chunk.stage import CHUNK
from knowledge_pipeline.stages.embed import EMBED
from knowledge_pipeline.stages.identify.stage import IDENTIFY
from knowledge_pipeline.stages.index.stage import INDEX, candidate
from knowledge_pipeline.stages.parse.stage import PARSE
from knowledge_pipeline.stages.relate.stage import RELATE
from knowledge_pipeline.workers.run import Run, steadily

INGEST = (PARSE, IDENTIFY, CHUNK, EMBED)
RELEASE = (RELATE, INDEX)


class SourcePlan(NamedTuple):
    scan: Scan
    first_stage: str | None  # the first that has work; those after it may get some from it


class Plan(NamedTuple):
    sources: dict[str, SourcePlan]
    collections: dict[str, str | None]  # the next step of each

    @property
    def pending(self) -> bool:
        return any(source.first_stage for source in self.sources.values()) or any(self.collections.values())


@steadily
def plan_source(run: Run, source: str) -> SourcePlan:
    require_sound_names(run, run.settings.sources[source].collection)
    found = scan(run, source)
    stages = (stage.name for stage in INGEST if stage.pending(run, source))
    return SourcePlan(found, "capture" if found.pending else next(stages, None))


@steadily
def needs_build(run: Run, collection: str) -> bool:
    """Whether the release job has work: a candidate to build or to judge."""
    require_sound_names(run, collection)
    if any(stage.pending(run, collection) for stage in RELEASE):
        return True
    waiting = candidate(run, collection)
    return bool(waiting and unjudged(run, collection, waiting))


@steadily
def can_publish(run: Run, collection: str) -> bool:
    waiting = candidate(run, collection)
    return bool(waiting and not any(obstacles(run, collection, waiting)))


@steadily
def make_plan(run: Run, collections: list[str]) -> Plan:
    steps = {"restrict or restore": upkeep_due, "build and judge": needs_build, "publish": can_publish}
    return Plan(
        {source: plan_source(run, source) for name in collections for source in run.settings.sources_of(name)},
        {name: next((step for step, due in steps.items() if due(run, name)), None) for name in collections},
    )
