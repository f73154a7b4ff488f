"""What a purge removes from each table, and in which order. What another document still uses stays."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import replace
from typing import Any

import polars as pl

from knowledge_pipeline.model.records import PURGED, Registration
from knowledge_pipeline.operations.tenants import parts_of, scan_tenant
from knowledge_pipeline.sources.inbox import forget
from knowledge_pipeline.store.catalog import blob_key
from knowledge_pipeline.store.registry import QUARANTINED
from knowledge_pipeline.store.table import Partition, Table, among
from knowledge_pipeline.workers.run import Run

# The stub of an earlier purge names a digest too, and must not keep those bytes stored.
USES_ITS_BYTES = pl.col("version").is_not_null() | QUARANTINED
_DATA_FILE = re.compile(r"=[^/]+/[^/]+\.parquet(#\d+)?$")  # deltalake writes it under the longer name first


@contextmanager
def no_writer(run: Run) -> Iterator[None]:
    """Tables are shared by all sources, and erasing removes any file that is not committed."""
    locks = [
        f"{stage}-{source}"
        for source in run.settings.sources
        for stage in ("capture", "parse", "identify", "chunk", "embed")
    ]
    steps = ("relate", "index", "rollback", "publish")
    with ExitStack() as held:
        for name in ("compact", *locks, *(f"{step}-{name}" for step in steps for name in run.settings.collections)):
            held.enter_context(run.store.objects.lock(name))
        yield


def erase(run: Run, collection: str, documents: Mapping[str, list[Registration]]) -> None:
    """Each step finds its rows through tables that are erased after it, so it can be run again from any point."""
    if not documents:
        return
    store, tenant = run.store, run.settings.collections[collection].tenant
    theirs = among("document_id", set(documents))
    history = scan_tenant(store.versions, tenant)
    places = history.filter(theirs).select("source", "path").unique().collect()
    digests = _values(history.filter(theirs), "raw_digest")
    unregistered = [  # revisions that were captured and then overtaken, or that never got past their sidecar
        part.scan().join(places.lazy(), on=["source", "path"], how="semi") for part in parts_of(store.snapshots, tenant)
    ]
    others = _values(history.filter(~theirs, USES_ITS_BYTES), "raw_digest")
    digests |= {digest for rows in unregistered for digest in _values(rows, "raw_digest")} - others
    for part in parts_of(store.snapshots, tenant):  # a copy that identification has not seen yet
        copies = part.latest().filter(among("raw_digest", digests), state="present")
        others |= _values(copies.join(places.lazy(), on=["source", "path"], how="anti"), "raw_digest")
    unshared = digests - others

    inputs = _values(scan_tenant(store.chunks, tenant).filter(theirs), "input_digest")
    inputs -= _values(scan_tenant(store.chunks, tenant).filter(~theirs, among("input_digest", inputs)), "input_digest")
    _erase(store.embeddings, tenant, input_digest=inputs)
    _erase(store.chunks, tenant, document_id=documents.keys())
    parses = store.canonical[tenant].scan()
    texts = _values(parses.filter(among("raw_digest", unshared)), "text_digest")
    texts -= _values(parses.filter(~among("raw_digest", unshared), among("text_digest", texts)), "text_digest")
    store.signatures[tenant].erase(text_digest=texts)
    for part in _holding(store.relations, among("from_id", set(documents)) | among("to_id", set(documents))):
        part.erase(from_id=documents.keys())
        part.erase(to_id=documents.keys())
    store.canonical[tenant].erase(raw_digest=unshared)
    store.quarantine[tenant].erase(raw_digest=unshared)
    for digest in unshared:
        store.objects.delete(blob_key(tenant, digest))
    for part in _holding(store.entries, theirs):  # a source may have been in another collection
        part.erase(document_id=documents.keys())
    for (source,), paths in places.group_by("source"):
        snapshots = store.snapshots[tenant, str(source)]
        snapshots.erase(path=paths["path"].to_list(), raw_digest=digests)
        snapshots.erase(path=paths["path"].to_list(), state=["unreadable"])  # no digest, but a sidecar's text
    _leave_stubs(run, tenant, [row for rows in documents.values() for row in rows])
    _sweep(run, tenant)


def _sweep(run: Run, tenant: str) -> None:
    """Removes what killed runs have left, and no row leads to: blobs never recorded, files never committed."""
    store = run.store
    recorded = _values(scan_tenant(store.snapshots, tenant), "raw_digest")
    recorded |= _values(scan_tenant(store.versions, tenant).filter(USES_ITS_BYTES), "raw_digest")
    for key in list(store.objects.keys(f"blobs/{tenant}")):
        if key.rpartition("/")[2] not in recorded:
            store.objects.delete(key)
    erased = (store.snapshots, store.events, store.canonical, store.quarantine, store.versions, store.chunks)
    for table in (*erased, store.embeddings, store.signatures, store.relations, store.entries):
        listed = [key for key in store.objects.keys(f"tables/{table.name}") if _DATA_FILE.search(key)]
        used = {f"tables/{table.name}/{file.path}" for file in table.files()}
        for key in sorted(set(listed) - used):
            store.objects.delete(key)


def _leave_stubs(run: Run, tenant: str, rows: list[Registration]) -> None:
    """A stub keeps the ids and the path, so that decisions still bind. Older rows go: titles are document text."""
    for source in {row.source for row in rows}:
        stubs = [
            replace(
                row,
                state="deleted" if row.state == "deleted" else "excluded",
                reason=PURGED,
                change="noted",
                version=None,
                standby=None,
                hold=None,
                unserved=None,
                withheld=None,
                turns=(),
                event_time=run.now,  # or the purge would count as a change that has waited since the file's last
                observed_at=run.now,
                recorded_at=run.now,
                run_id=run.id,
            )
            for row in rows
            if row.source == source
        ]
        forget(run.store.events[tenant, source], [row for row in rows if row.source == source])
        registry = run.store.versions[tenant, source]
        before = registry.head()
        registry.append(stubs)
        registry.erase(until=before, document_id={row.document_id for row in rows})


def _holding(table: Table[Any], rows: pl.Expr) -> list[Partition[Any]]:
    return [part for part in table.partitions() if len(part.scan().filter(rows).select("seq").head(1).collect())]


def _values(rows: pl.LazyFrame, column: str) -> set[str]:
    return set(rows.select(column).drop_nulls().unique().collect().to_series())


def _erase(table: Table[Any], tenant: str, **columns: Any) -> None:
    for part in parts_of(table, tenant):
        part.erase(**columns)
