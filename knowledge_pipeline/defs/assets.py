"""One asset for each table that a stage fills, and one for what serves. The stages work; these only report it."""

import time
from collections.abc import Callable, Iterator
from copy import replace
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any, cast

import dagster as dg

from knowledge_pipeline.defs import metadata
from knowledge_pipeline.defs.graph import NODES, SERVING, tables_of
from knowledge_pipeline.defs.pruning import project_tags
from knowledge_pipeline.defs.resources import AFTER_TAG, PARTITION_TAG, Pipeline
from knowledge_pipeline.defs.warm_up import warm_up_model
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.operations.plan import can_publish
from knowledge_pipeline.operations.publish import publish, upkeep
from knowledge_pipeline.stages.capture.scan import NAME
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.stages.chunk.stage import CHUNK
from knowledge_pipeline.stages.embed import EMBED
from knowledge_pipeline.stages.identify.stage import IDENTIFY
from knowledge_pipeline.stages.index.stage import INDEX
from knowledge_pipeline.stages.parse.stage import PARSE
from knowledge_pipeline.stages.relate.stage import RELATE
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.table import Table
from knowledge_pipeline.workers.run import Run

type Work = Callable[[Run, str], int]

INGEST: dict[str, Work] = {
    "raw_snapshots": capture,
    "canonical_documents": PARSE.run,
    "document_versions": IDENTIFY.run,
    "chunks": CHUNK.run,
    "embeddings": EMBED.run,
}
RELEASE: dict[str, Work] = {"duplicate_relations": RELATE.run, "index_generations": INDEX.run}
JOBS = {"ingest": tuple(INGEST), "release": tuple(RELEASE), "publish": (SERVING,)}
_INGEST_WAIT_SECONDS = 20

# Only a change or the night materializes a table, so one that is older than a day has missed its reconciliation.
_FRESHNESS = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=50), warn_window=timedelta(hours=26))


def build_assets(pipeline: Pipeline) -> dict[str, dg.AssetsDefinition]:
    settings = pipeline.settings
    # Schemas do not depend on where the store is, and loading the definitions must not need it to be reachable.
    tables = tables_of(pipeline.lent.store if pipeline.lent else _any_store(pipeline))
    by_source = dg.StaticPartitionsDefinition(list(settings.sources))
    by_collection = dg.StaticPartitionsDefinition(list(settings.collections))
    fan_in = dg.StaticPartitionMapping({name: source.collection for name, source in settings.sources.items()})
    assets: dict[str, dg.AssetsDefinition] = {}
    for name, node in NODES.items():
        before = node.reads[:1]  # it reads the others through this one
        mapping = fan_in if name in RELEASE and before[0] in INGEST else None
        options = {
            "key": pipeline.key(name),
            "description": node.description,
            "deps": [dg.AssetDep(pipeline.key(read), partition_mapping=mapping) for read in before],
            "partitions_def": by_source if name in INGEST else by_collection,
            "group_name": pipeline.name("ingest" if name in INGEST else "release"),
            "required_resource_keys": set(pipeline.resources),
        }
        assets[name] = _serving(pipeline, options) if name == SERVING else _table(pipeline, tables[name], options)
    return assets


def _any_store(pipeline: Pipeline) -> Store:
    with TemporaryDirectory() as nowhere:
        return Store(replace(pipeline.settings, store=nowhere))


def _table(pipeline: Pipeline, table: Table[Any], options: dict[str, Any]) -> dg.AssetsDefinition:
    name = table.name
    readable = dg.AssetCheckSpec(
        "source_readable",
        asset=options["key"],
        description="The last scan listed the whole source. Until one does, nothing is deleted.",
        partitions_def=options["partitions_def"],
    )

    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        partition = context.partition_key
        if name == "duplicate_relations":
            _prepare_release(pipeline, context)
        with pipeline.materializing(context, name) as run:
            added = {**INGEST, **RELEASE}[name](run, partition)
            if name == "raw_snapshots" and added:
                warm_up_model(run)
            if name == "document_versions" and pipeline.after_identify:
                pipeline.after_identify(run, run.settings.sources[partition].collection)
            result: dg.MaterializeResult[None] = dg.MaterializeResult(
                metadata=metadata.of_materialization(run, tables_of(run.store)[name], partition, added),
                check_results=[_readable(run, partition)] if name == "raw_snapshots" else None,
            )
        yield result

    own: dict[str, Any] = {
        "kinds": {"deltalake", "polars"},
        "metadata": metadata.of_definition(pipeline, table),
        "freshness_policy": _FRESHNESS,
        "check_specs": [readable] if name == "raw_snapshots" else None,
    }
    return cast(dg.AssetsDefinition, dg.asset(**options, **own)(asset))


def _prepare_release(pipeline: Pipeline, context: dg.AssetExecutionContext) -> None:
    """Loads what the gates need, and meanwhile waits for the ingest that it was asked for with, unless that is long."""
    expectations.warm_up()
    warm_up_model(pipeline.lent or Run(pipeline.store()))

    def ingesting(source: str) -> bool:
        tags = {PARTITION_TAG: source, **project_tags(pipeline.settings)}
        its_runs = dg.RunsFilter(job_name=pipeline.name("ingest"), tags=tags)
        return any(not newest.is_finished for newest in context.instance.get_runs(its_runs, limit=1))

    deadline, sources = time.monotonic() + _INGEST_WAIT_SECONDS, context.run.tags.get(AFTER_TAG, "").split()
    while time.monotonic() < deadline and any(map(ingesting, sources)):
        time.sleep(0.2)


def _readable(run: Run, source: str) -> dg.AssetCheckResult:
    mark = run.store.mark(run.settings.tenant_of(source), NAME, source)
    problem = mark.problem if mark else None
    return dg.AssetCheckResult(
        passed=not problem, metadata={"source": source, **({"problem": problem} if problem else {})}
    )


def _serving(pipeline: Pipeline, options: dict[str, Any]) -> dg.AssetsDefinition:
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        collection = context.partition_key
        with pipeline.materializing(context, SERVING) as run:
            upkeep(run, collection)
            if can_publish(run, collection):
                publish(run, collection)
            active = run.active(collection)
        if active:
            yield dg.MaterializeResult(metadata=metadata.of_release(run, collection, active))

    kinds = set() if pipeline.settings.index == "embedded" else {"opensearch"}
    return cast(dg.AssetsDefinition, dg.asset(**options, kinds=kinds, output_required=False)(asset))
