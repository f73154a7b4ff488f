"""Assembles the Dagster definitions of one project."""

import os
import warnings

import dagster as dg

from knowledge_pipeline.defs.assets import ingest_assets, release_assets
from knowledge_pipeline.defs.checks import gate_checks
from knowledge_pipeline.defs.resources import Pipeline
from knowledge_pipeline.settings import load_settings


def build_definitions(config: str | os.PathLike[str] | None = None) -> dg.Definitions:
    return definitions_of(Pipeline(load_settings(config)))


def definitions_of(pipeline: Pipeline) -> dg.Definitions:
    settings = pipeline.settings
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # partitioned checks
        ingest = ingest_assets(pipeline, dg.StaticPartitionsDefinition(list(settings.sources)))
        release = release_assets(pipeline, dg.StaticPartitionsDefinition(list(settings.collections)), ingest[-1])
        checks = gate_checks(pipeline, release[-1])
    # Steps share one process: the model and the tables are opened once, and a stage starts its own workers.
    jobs = [
        dg.define_asset_job(name, dg.AssetSelection.assets(*assets), executor_def=dg.in_process_executor)
        for name, assets in (("ingest", ingest), ("release", release))
    ]
    return dg.Definitions(assets=[*ingest, *release], asset_checks=checks, jobs=jobs)
