"""The night's work: a full run of every source, then of every collection, then maintenance."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from knowledge_pipeline.defs.pruning import project_tags, prune_runs
from knowledge_pipeline.defs.resources import FULL_TAG, NIGHTLY_TAG, QUIET, Pipeline
from knowledge_pipeline.defs.tick import Tick
from knowledge_pipeline.operations.maintenance import maintain

_TAGS = {FULL_TAG: "true", NIGHTLY_TAG: "true"}


def nightly_schedule(
    pipeline: Pipeline, jobs: Mapping[str, Any], status: dg.DefaultScheduleStatus
) -> dg.ScheduleDefinition:
    hour, minute = map(int, pipeline.settings.automation.nightly_at.split(":"))

    @dg.schedule(
        f"{minute} {hour} * * *",
        name=pipeline.name("nightly"),
        description="Reads every file again, trusting no date. The change sensor follows with release and maintenance.",
        job=jobs["ingest"],
        execution_timezone=pipeline.settings.timezone,
        default_status=status,
    )
    def nightly() -> list[dg.RunRequest]:
        return [dg.RunRequest(run_key=name, partition_key=name, tags=_TAGS) for name in pipeline.settings.sources]

    return nightly


def continue_the_night(tick: Tick) -> None:
    """A schedule has one job and cannot wait. So each later job is asked for once those before it have ended.

    A failed run counts as ended: one broken source does not cost the others their night.
    """
    history, newest, unfinished = tick.history, 0, False
    for collection in tick.collections:
        sources = tick.run.settings.sources_of(collection)
        ingested = max((history.last_night("ingest", source) for source in sources), default=0)
        released = history.last_night("release", collection)
        if ingested > released and not any(history.nightly_in_flight("ingest", source) for source in sources):
            tick.request("release", collection, _TAGS)
        unfinished |= ingested > released or history.nightly_in_flight("release", collection)
        newest = max(newest, released)
    if newest and not unfinished and newest > history.last_night("maintenance"):
        tick.request("maintenance", tags=_TAGS)


def maintenance_job(pipeline: Pipeline) -> dg.JobDefinition:
    @dg.op(name=pipeline.name("maintain"), required_resource_keys=set(pipeline.resources))
    def maintain_store(context: dg.OpExecutionContext) -> None:
        with pipeline.step(context) as run:
            maintain(run, nightly=run.full)
            prune_runs(context.instance, run.settings)

    @dg.job(
        name=pipeline.name("maintenance"),
        description="Compacts tables, finishes purges and deletes old runs. A full run also applies retention.",
        executor_def=dg.in_process_executor,
        config=QUIET,
        run_tags=project_tags(pipeline.settings),
    )
    def maintenance() -> None:
        maintain_store()

    return maintenance
