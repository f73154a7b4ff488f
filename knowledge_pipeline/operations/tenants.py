"""All that the store holds of a tenant, whichever sources the settings name today."""

from copy import replace
from typing import Any

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import Partition, Table, among
from knowledge_pipeline.workers.run import Run


def parts_of(table: Table[Any], tenant: str) -> list[Partition[Any]]:
    return [part for part in table.partitions() if part.values["tenant"] == tenant]


def scan_tenant(table: Table[Any], tenant: str) -> pl.LazyFrame:
    return pl.concat([pl.LazyFrame(schema=table.schema), *(part.scan() for part in parts_of(table, tenant))])


def whole_registry(run: Run, collection: str) -> Registry:
    """With the tenant's sources that have left the settings, whose documents the store still holds."""
    cursor, tenant = Registry.newest(run.store, collection, run.now).cursor, run.settings.collections[collection].tenant
    removed = {
        part.values["source"]: part.head()
        for part in parts_of(run.store.versions, tenant)
        if part.values["source"] not in run.settings.sources
    }
    return Registry(run.store, collection, replace(cursor, sources=cursor.sources | removed))


def texts_of(run: Run, collection: str, raw_digests: set[str]) -> dict[str, CanonicalDocument]:
    """The newest parse of each of these blobs that has any text."""
    parses = run.store.canonical[run.settings.collections[collection].tenant]
    keys = parses.scan().filter(among("raw_digest", raw_digests), pl.col("text_digest") != ids.NO_TEXT)
    found = parses.read(parses.having(keys.select("parse_key").collect().to_series()).sort("seq"))
    return {parse.raw_digest: parse for parse in found}
