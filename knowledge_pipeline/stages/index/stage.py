"""Builds a candidate generation whenever what is in force differs from what the active one holds."""

from collections.abc import Mapping

import polars as pl

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.engines.readback import mismatches
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.force import marked, restricted
from knowledge_pipeline.model.releases import Cursor, Entry, Generation
from knowledge_pipeline.stages.index.build import Draft, build_generation
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.released import SOURCE_CURSOR
from knowledge_pipeline.store.restrictions import may_differ
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window

_REVISION = 2  # raise it when the same registry and decisions give other entries


def candidate(run: Run, collection: str) -> Generation | None:
    """The generation that waits to be published, if the last build left one and no other release has overtaken it."""
    mark = INDEX.mark(run, collection)
    if not (mark and mark.generation):
        return None
    generation, active = run.generations(collection).get(mark.generation), run.active(collection)
    # Its index may hold a text that has been purged since, and its record no longer says so.
    if run.store.decisions[collection].current(
        pl.col("kind") == "purge", after=generation.manifest.restrictions.decisions
    ):
        return None
    return generation if generation.based_on == (active.release if active else None) else None


def built_through(run: Run, collection: str) -> dict[str, int]:
    """For each source, the newest registry row that a build has dealt with."""
    mark = INDEX.mark(run, collection)
    return _sources(mark.cursors) if mark else {}


def _sources(cursors: Mapping[str, int]) -> dict[str, int]:
    return {name.removeprefix(SOURCE_CURSOR): seq for name, seq in cursors.items() if name.startswith(SOURCE_CURSOR)}


def _inputs(run: Run, collection: str) -> Inputs | None:
    if not (contracts := run.contracts(collection)):
        return None
    cursors = {"decisions": run.store.decisions[collection].head()}
    for source in run.settings.sources_of(collection):
        embedded = run.store.mark(contracts.tenant, "embed", source)
        if embedded and embedded.contract != contracts.embedded:
            return None  # rows of two models or chunkers must not be mixed
        cursors[SOURCE_CURSOR + source] = embedded.cursors["versions"] if embedded else 0
    # These make a new candidate worth building although the tables say nothing new.
    generations = run.generations(collection)
    rollback = generations.newest(pl.col("kind") == "rollback")
    cursors |= {"rollback": rollback.seq if rollback else 0, "bad_clone": _last_bad_clone(run, collection)}
    return Inputs(ids.settings_digest(_REVISION, contracts, run.check_files(collection)), cursors)


def _last_bad_clone(run: Run, collection: str) -> int:
    """A clone inherits the faults of its parent's files, so after one that read back wrong comes a fresh build."""
    verdicts = run.store.verdicts[collection]
    failed = verdicts.read(verdicts.scan().filter(status="failed"))
    return max((verdict.seq for verdict in failed if verdict.metrics.get("inherited_faults")), default=0)


def _work(run: Run, collection: str, window: Window) -> Done:
    contracts, generations = run.prepared_contracts(collection), run.generations(collection)
    sources = _sources(window.until)
    registry = Registry(run.store, collection, Cursor(sources, window.until["decisions"], run.now))
    active, mark = run.active(collection), INDEX.mark(run, collection)
    same_contracts = active is not None and active.manifest.contracts == contracts
    afresh = window.until["bad_clone"] > (mark.cursors["bad_clone"] if mark else 0)
    afresh = afresh or bool(run.full and active and same_contracts and not _is_intact(run, collection, active))
    touched = None
    if active and same_contracts and window.since:
        # Against the newest rows: the active generation may hold restrictions from beyond this snapshot.
        touched = may_differ(
            generations, active, Registry.newest(run.store, collection, run.now), active.manifest.content
        )
        touched |= _of_unserved_sources(run, collection, active, registry)
    held = generations.entries(active, touched) if active else {}
    wanted: dict[str, Entry | None]
    served, unclear = registry.served(touched)
    wanted = {**dict.fromkeys(held), **served}
    for document_id, rows in registry.documents(unclear.keys() & held.keys()).items():
        kept = restricted(held[document_id], rows, registry.revocations, run.now)
        wanted[document_id] = kept and marked(kept, rows, run.now)
    updates = {key: entry for key, entry in wanted.items() if entry != held.get(key)}
    checks = run.check_files(collection)
    nothing_yet = not active and not any(sources.values())
    same_rows = same_contracts and not updates and not afresh
    same_rows = same_rows and active is not None and active.manifest.checked_with == checks
    if nothing_yet or (active and same_rows and _same_quarantine(run, collection, active, registry)):
        return Done(due_at=registry.next_turn())
    draft = Draft("content", active, updates, contracts, registry.cursor, registry.cursor, afresh=afresh)
    return Done(1, registry.next_turn(), build_generation(run, collection, draft).generation)


def _of_unserved_sources(run: Run, collection: str, active: Generation, registry: Registry) -> set[str]:
    """A source that left the settings and came back has no new rows, yet a restriction has taken its documents out."""
    serving = run.generations(collection).held(active).select("source").unique().collect().to_series()
    others = registry.cursor.sources.keys() - set(serving)
    rows = registry.history().filter(among("source", others))
    return set(rows.select("document_id").collect().to_series()) if others else set()


def _same_quarantine(run: Run, collection: str, active: Generation, registry: Registry) -> bool:
    """What a generation lacks is judged too, so a change in that makes a candidate even with the same rows."""
    return Registry(run.store, collection, active.manifest.content).quarantine().keys() == registry.quarantine().keys()


def _is_intact(run: Run, collection: str, active: Generation) -> bool:
    entries, content = run.generations(collection).entries(active), Content(run.store, active.manifest.contracts)
    try:
        index = run.engine(collection).open(active.generation)
        return index.count() == active.chunks and not any(mismatches(index, content, entries))
    except IndexGone:
        return False


INDEX = Stage("index", _inputs, _work, needs_model=True, by_collection=True)
