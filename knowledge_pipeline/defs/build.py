"""Assembles the Dagster definitions of one project."""

import os
import re
import warnings
from typing import TYPE_CHECKING, Any

import dagster as dg

from knowledge_pipeline.defs.assets import JOBS, build_assets
from knowledge_pipeline.defs.checks import gate_checks
from knowledge_pipeline.defs.nightly import maintenance_job, nightly_schedule
from knowledge_pipeline.defs.pruning import project_tags
from knowledge_pipeline.defs.resources import QUIET, Pipeline
from knowledge_pipeline.defs.sensors import change_sensor, publish_sensor
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.settings import load_settings

if TYPE_CHECKING:
    from dagster_aws.s3 import S3Resource

_DESCRIPTIONS = {
    "ingest": "Takes one source from its files to vectors. It does only what is pending.",
    "release": "Builds a candidate generation of one collection, and judges it. It publishes nothing.",
    "publish": "Releases restrictions, and a candidate that has passed. The publish sensor mostly does this itself.",
}


def build_definitions(
    config: str | os.PathLike[str] | None = None,
    *,
    prefix: str | None = None,
    automation_running: bool = True,
    s3: S3Resource | None = None,
) -> dg.Definitions:
    """The definitions of a project, to load as they are or to merge into a code location.

    `prefix` goes before every asset key and every name. Without `automation_running`, the sensors and the schedule
    wait to be started. `s3` replaces the default resource, which takes its settings from the environment.
    """
    if prefix is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise UsageError(f"The prefix {prefix!r} must be ASCII letters, digits and '_', beginning with a letter.")
    settings = load_settings(config)
    places = (settings.store, *(source.uri for source in settings.sources.values()))
    if not s3 and any("s3://" in place for place in places):
        from dagster_aws.s3 import S3Resource

        s3 = S3Resource()
    return definitions_of(Pipeline(settings, prefix, s3), automation_running)


def definitions_of(pipeline: Pipeline, automation_running: bool = False) -> dg.Definitions:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # partitioned checks
        assets = build_assets(pipeline)
        checks = gate_checks(pipeline, assets["index_generations"])
    # Steps share one process: the model and the tables are opened once, and a stage starts its own workers.
    jobs: dict[str, Any] = {
        name: dg.define_asset_job(
            pipeline.name(name),
            dg.AssetSelection.assets(*(assets[asset] for asset in selected)),
            description=_DESCRIPTIONS[name],
            executor_def=dg.in_process_executor,
            config=QUIET,
            run_tags=project_tags(pipeline.settings),
        )
        for name, selected in JOBS.items()
    }
    jobs["maintenance"] = maintenance_job(pipeline)
    status = "RUNNING" if automation_running else "STOPPED"
    return dg.Definitions(
        assets=list(assets.values()),
        asset_checks=[checks],
        jobs=list(jobs.values()),
        sensors=[sensor(pipeline, jobs, dg.DefaultSensorStatus(status)) for sensor in (change_sensor, publish_sensor)],
        schedules=[nightly_schedule(pipeline, jobs, dg.DefaultScheduleStatus(status))],
        resources=pipeline.resources,
    )
