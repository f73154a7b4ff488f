"""What the UI shows of a table and of a release. No text of any document goes into it."""

from typing import Any

import dagster as dg
import polars as pl

from knowledge_pipeline.defs.graph import COLUMNS, NODES
from knowledge_pipeline.defs.resources import Pipeline
from knowledge_pipeline.model.releases import Generation
from knowledge_pipeline.store.table import Partition, Table
from knowledge_pipeline.workers.run import Run, steadily

_PREVIEW_ROWS = 5


def of_definition(pipeline: Pipeline, table: Table[Any]) -> dict[str, Any]:
    columns = [dg.TableColumn(name, str(kind), COLUMNS.get(name)) for name, kind in table.schema.items()]
    lineage = {
        column: [dg.TableColumnDep(pipeline.key(name.split(".")[0]), name.split(".")[1]) for name in origins]
        for column, origins in NODES[table.name].origins.items()
    }
    return {
        "dagster/table_name": table.name,
        "dagster/column_schema": dg.TableSchema(columns),
        **({"dagster/column_lineage": dg.TableColumnLineage(lineage)} if lineage else {}),
    }


@steadily
def of_materialization(run: Run, table: Table[Any], partition: str, added: int) -> dict[str, Any]:
    """Counts come from the table's log, so they cost no read."""
    own = _own_rows(run, table, partition)
    metadata: dict[str, Any] = {
        "rows_added": added,
        "dagster/partition_row_count": own.count(),
        "dagster/row_count": sum(file.rows for file in table.files()),
        "table_version": table.version(),
        "dagster/uri": table.uri,
    }
    if own.count():
        newest = own.scan(after=own.head() - 1).select(NODES[table.name].preview).head(_PREVIEW_ROWS).collect()
        metadata["preview"] = as_table(newest.cast(pl.String).to_dicts())
    return metadata


def _own_rows(run: Run, table: Table[Any], partition: str) -> Partition[Any]:
    """Parses and vectors belong to a tenant, so its sources share them."""
    if table.partition_by == ("collection",):
        return table[partition]
    values = {"tenant": run.settings.tenant_of(partition), "source": partition}
    if "model" in table.partition_by:
        values["model"] = run.prepared_contracts(run.settings.sources[partition].collection).model.contract
    return table[tuple(values[name] for name in table.partition_by)]


def of_release(run: Run, collection: str, active: Generation) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "generation": active.generation,
        "kind": active.kind,
        "model": active.manifest.contracts.model.name,
        "documents": active.documents,
        "dagster/partition_row_count": active.chunks,
    }
    at, freshness = run.generations(collection).published().get(active.generation), None
    if at and active.kind == "content":
        metadata["build_to_release_seconds"] = (at - active.created_at).total_seconds()
        freshness = run.generations(collection).verdicts(active).get("freshness")
    if at and freshness and (lag := freshness.metrics.get("total_lag_p95_seconds")):
        metadata["change_to_searchable_p95_seconds"] = lag + (at - freshness.checked_at).total_seconds()
    return metadata


def as_table(rows: list[dict[str, Any]]) -> dg.MetadataValue[Any]:
    """Cells are shown as plain text, which Markdown metadata would not be."""
    schema = dg.TableSchema([dg.TableColumn(name) for name in (rows[0] if rows else ())])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)
