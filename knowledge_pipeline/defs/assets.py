"""One asset for each table that a stage fills. The stages do the work; these only report it."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from knowledge_pipeline.defs.resources import Pipeline
from knowledge_pipeline.stages.capture import capture
from knowledge_pipeline.stages.chunk.stage import CHUNK
from knowledge_pipeline.stages.embed import EMBED
from knowledge_pipeline.stages.identify.stage import IDENTIFY
from knowledge_pipeline.stages.index.stage import INDEX
from knowledge_pipeline.stages.parse.stage import PARSE
from knowledge_pipeline.stages.relate.stage import RELATE
from knowledge_pipeline.workers.run import Run

_INGEST: dict[str, tuple[str, Callable[[Run, str], int]]] = {
    "raw_snapshots": ("One row is one observation of one path in a source. Its bytes are an immutable blob.", capture),
    "canonical_documents": ("One row is one parse of one blob: ordered, typed elements with positions.", PARSE.run),
    "document_versions": ("One row is one state of one source object: its ids, version and access.", IDENTIFY.run),
    "chunks": ("One row is one passage of one representation, with its heading path and spans.", CHUNK.run),
    "embeddings": ("One row is the vector of one exact model input.", EMBED.run),
}


def ingest_assets(pipeline: Pipeline, sources: dg.PartitionsDefinition[Any]) -> list[dg.AssetsDefinition]:
    assets: list[dg.AssetsDefinition] = []
    for name, (description, stage) in _INGEST.items():
        deps = [dg.AssetDep(asset) for asset in assets[-1:]]
        assets.append(_asset(pipeline, name, description, stage, sources, deps, "ingest"))
    return assets


def release_assets(
    pipeline: Pipeline, collections: dg.PartitionsDefinition[Any], embeddings: dg.AssetsDefinition
) -> list[dg.AssetsDefinition]:
    mapping = dg.StaticPartitionMapping({name: source.collection for name, source in pipeline.settings.sources.items()})
    description = "One row is one immutable generation of a collection's index, with its manifest."
    deps = [dg.AssetDep(embeddings, partition_mapping=mapping)]
    related = "One row is one relation between two documents, with its evidence."
    relations = _asset(pipeline, "duplicate_relations", related, RELATE.run, collections, deps, "release")
    deps = [dg.AssetDep(relations)]
    return [relations, _asset(pipeline, "index_generations", description, INDEX.run, collections, deps, "release")]


def _asset(
    pipeline: Pipeline,
    name: str,
    description: str,
    stage: Callable[[Run, str], int],
    partitions: dg.PartitionsDefinition[Any],
    deps: list[dg.AssetDep],
    group: str,
) -> dg.AssetsDefinition:
    @dg.asset(
        name=name,
        description=description,
        partitions_def=partitions,
        deps=deps,
        group_name=group,
        kinds={"deltalake", "polars"},
    )
    def table(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        run = pipeline.run(context.run)
        added = stage(run, context.partition_key)
        if name == "document_versions" and pipeline.after_identify:
            pipeline.after_identify(run, pipeline.settings.sources[context.partition_key].collection)
        return dg.MaterializeResult(metadata={"rows_added": added})

    return table
