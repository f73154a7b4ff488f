"""Removes documents' bytes from the store and from every index.

The decision is recorded first and a mark last, so the next sync finishes a purge that died.
"""

import shutil
from itertools import batched
from typing import Any

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.errors import ReleaseRefused
from knowledge_pipeline.model.globs import matches
from knowledge_pipeline.model.records import PURGED_TEXT, Mark, Registration
from knowledge_pipeline.model.sentences import sentence_marks
from knowledge_pipeline.operations.deciding import decision, lifted
from knowledge_pipeline.operations.erasure import USES_ITS_BYTES, erase, no_writer
from knowledge_pipeline.operations.legal_holds import under_hold
from knowledge_pipeline.operations.names import sources_ever_of
from knowledge_pipeline.operations.publish import release, upkeep
from knowledge_pipeline.operations.retention import retention
from knowledge_pipeline.operations.strays import drop_local_strays, stray_aliases
from knowledge_pipeline.operations.subjects import find_objects
from knowledge_pipeline.operations.tenants import texts_of, whole_registry
from knowledge_pipeline.search.history import history_folder
from knowledge_pipeline.sources.git import drop_copies, in_remote_history
from knowledge_pipeline.stages.index.build import Draft, build_generation
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_STAGE = "purge"


def purgeable(run: Run, collection: str, name: str) -> list[Registration]:
    """The source objects of the named documents. Raises if any is under legal hold."""
    registry = whole_registry(run, collection)
    documents = registry.documents({row.document_id for row in find_objects(registry, name, globs=matches)})
    rows = [row for own in documents.values() for row in own]
    if held := [row.path for row in filter(under_hold(run, collection), rows)]:
        raise ReleaseRefused(
            f"Nothing was purged: {held[0]} is under legal hold. `kp hold --lift` or its class ends that."
        )
    return rows


def purge(run: Run, collection: str, rows: list[Registration], reason: str = "") -> None:
    run.store.decisions[collection].append(_decisions(run, collection, {row.document_id for row in rows}, reason))
    upkeep(run, collection)  # it leaves the index before this waits for any build
    with run.store.objects.lock("sync"):
        finish_purges(run, collection)


def remaining_copies(run: Run, collection: str, rows: list[Registration]) -> list[str]:
    """As `SOURCE:PATH`, the tenant's other documents that have, or had, the bytes which these have now."""
    same = among("raw_digest", {row.raw_digest for row in rows if row.raw_digest})
    other = ~among("document_id", {row.document_id for row in rows})
    found = []
    for name, settings in run.settings.collections.items():
        if settings.tenant == run.settings.collections[collection].tenant:
            registry = whole_registry(run, name)
            holders = registry.history().filter(same, other, USES_ITS_BYTES).select("source_object_id").collect()
            found += registry.read(among("source_object_id", holders.to_series()))
    return list(dict.fromkeys(f"{row.source}:{row.path}" for row in found))


def allow_again(run: Run, collection: str, name: str, reason: str = "") -> list[Decision]:
    """Lets the next sync capture purged files that are still at their source."""
    registry = whole_registry(run, collection)
    named = {row.document_id for row in find_objects(registry, name, globs=matches)}
    standing = [d for d in registry.decisions if d.kind == "purge" and not d.lifted]
    texts = {d.text_digest for d in standing if d.document_id in named and d.text_digest}
    rows = [lifted(d, reason) for d in standing if d.document_id in named or d.text_digest in texts]
    with run.store.objects.lock("sync"):
        finish_purges(run, collection)
        run.store.decisions[collection].append(rows)
        _mark(run, collection, run.store.decisions[collection].head())
    return rows


def apply_retention(run: Run, collection: str) -> None:
    """Purges documents that were deleted long enough ago. Unlike a purged file, such a one may come back."""
    due = {doomed.document_id for doomed in retention(run, collection).due}
    reason = f"deleted {run.settings.retention.purge_deleted_after_days:g} days ago"
    run.store.decisions[collection].append(_decisions(run, collection, due, reason, binding=False))
    run.work["expired"] += len(due)


def purge_returned(run: Run, collection: str) -> None:
    """A purged text that came back in other bytes was stored before it could be recognized."""
    rows = Registry.newest(run.store, collection, run.now).read(
        pl.col("reason") == PURGED_TEXT, pl.col("version").is_null()
    )
    on_hold = under_hold(run, collection) if rows else None
    if on_hold and (documents := {row.document_id for row in rows if not (row.business_id or on_hold(row))}):
        run.store.decisions[collection].append(_decisions(run, collection, documents, PURGED_TEXT))


def out_of_reach(run: Run, rows: list[Registration]) -> list[str]:
    """Where the text remains after a purge, with what to do."""
    found = [
        f"The alias {alias.place} still serves the purged text, since it is no longer in the settings. "
        "Once its readers have moved, run `kp retire`."
        for alias in stray_aliases(run)
    ]
    for source in sorted({row.source for row in rows} & run.settings.sources.keys()):
        if in_remote_history(run.settings, source, {row.path for row in rows if row.source == source}):
            found.append(
                f"The purged text remains in the history of the git remote of {source}, and each scan fetches that to "
                f"{run.settings.local_state / 'git'}. It reaches no table or index. Remove it from the remote's "
                "history, then run this purge again."
            )
    return found


def finish_purges(run: Run, collection: str) -> None:
    """Carries out the recorded purges that are not marked as done."""
    if not _unfinished(run, collection):
        return
    with no_writer(run):
        head = run.store.decisions[collection].head()
        asked = {d.document_id: d for d in _unfinished(run, collection) if d.document_id}
        # Meanwhile a hold may have come, or a deleted document may have been restored.
        on_hold = under_hold(run, collection)
        documents = {
            key: rows
            for key, rows in whole_registry(run, collection).documents(asked).items()
            if not any(on_hold(row) or (asked[key].lifted and row.at_source) for row in rows)
        }
        indexed = _indexed_in(run, collection, {row.source for rows in documents.values() for row in rows})
        for name in indexed:
            if active := run.active(name):
                release(run, name, active)
        erase(run, collection, documents)
        # Not for retention, which would have whole repositories fetched again every night.
        for source in {row.source for key, rows in documents.items() if not asked[key].lifted for row in rows}:
            drop_copies(run.settings, source)
    for name in indexed:
        _rebuild(run, name)
    drop_local_strays(run)
    _mark(run, collection, head)


def _indexed_in(run: Run, collection: str, sources: set[str]) -> list[str]:
    """The collection, and the others of its tenant that these sources have been part of."""
    collections = run.settings.collections
    return [
        name
        for name in collections
        if collections[name].tenant == collections[collection].tenant
        if name == collection or not sources.isdisjoint(sources_ever_of(run, name))
    ]


def _rebuild(run: Run, collection: str) -> None:
    """A clone would keep the deleted rows in its files. Restrictions are released while this builds."""
    engine, lock = run.engine(collection), run.store.objects.lock
    with lock(f"index-{collection}"), lock(f"rollback-{collection}"):
        if before := run.active(collection):
            manifest = before.manifest
            contracts = run.under_todays_engine(collection, manifest.contracts)
            same = (manifest.content, manifest.restrictions, before.judged_as, before.release)
            fresh = build_generation(run, collection, Draft("restriction", before, {}, contracts, *same, afresh=True))
        with lock(f"publish-{collection}"):
            if active := run.active(collection):
                unchanged = before and before.release == active.release
                active = release(run, collection, fresh) if unchanged else release(run, collection, active, afresh=True)
            for name in set(engine.generations()) - {active.generation if active else None}:
                engine.drop(name)
    shutil.rmtree(history_folder(run.settings, collection), ignore_errors=True)


def _unfinished(run: Run, collection: str) -> list[Decision]:
    mark = run.store.mark(run.settings.collections[collection].tenant, _STAGE, collection)
    return run.store.decisions[collection].current(
        pl.col("kind") == "purge", after=mark.cursors["decisions"] if mark else 0
    )


def _mark(run: Run, collection: str, head: int) -> None:
    mark = Mark(stage=_STAGE, partition=collection, contract="", cursors={"decisions": head}, at=utc_now())
    run.store.marks[run.settings.collections[collection].tenant].append([mark])


def _decisions(run: Run, collection: str, documents: set[str], reason: str, *, binding: bool = True) -> list[Decision]:
    """One for each content that each object has had, naming the path where it is now."""
    history = whole_registry(run, collection).history().filter(among("document_id", documents))
    rows = from_frame(Registration, history.sort("seq").collect())
    paths = {row.source_object_id: row.path for row in rows}
    texts: dict[str | None, dict[str, Any]] = {}
    for digests in batched({row.raw_digest for row in rows if row.raw_digest and binding}, 256, strict=False):
        for digest, parse in texts_of(run, collection, set(digests)).items():
            texts[digest] = {"text_digest": parse.text_digest, "sentences": sentence_marks(parse.text)}
    # A purge that is made again finds nothing left to read.
    earlier = (d for d in whole_registry(run, collection).decisions if d.kind == "purge" and d.text_digest and binding)
    texts = {d.raw_digest: {"text_digest": d.text_digest, "sentences": d.sentences} for d in earlier} | texts
    return [
        decision(
            "purge",
            ids.digest(row.source_object_id, row.raw_digest),
            reason,
            lifted=not binding,
            document_id=row.document_id,
            source_object_id=row.source_object_id,
            source=row.source,
            path=paths[row.source_object_id],
            raw_digest=row.raw_digest,
            **texts.get(row.raw_digest, {}),
        )
        for row in {(row.source_object_id, row.raw_digest): row for row in rows}.values()
    ]
