"""Declares a generation and builds it in the engine, from the tables alone."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.formats import parser_contracts
from knowledge_pipeline.model.releases import (
    Contracts,
    Cursor,
    Entry,
    EntryChange,
    Generation,
    GenerationKind,
    Manifest,
)
from knowledge_pipeline.model.rows import Batch, IndexMeta
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.spread import Cores

_PACKAGES = ("knowledge-pipeline", "dagster", "deltalake", "polars", "openvino", "sentence-transformers", "tantivy")


class Draft(NamedTuple):
    """A generation to be: its parent with `updates` laid over it."""

    kind: GenerationKind
    parent: Generation | None
    updates: Mapping[str, Entry | None]
    contracts: Contracts
    content: Cursor
    restrictions: Cursor
    judged_as: str = ""  # empty: itself
    release: str = ""  # empty: itself
    afresh: bool = False


def build_generation(run: Run, collection: str, draft: Draft) -> Generation:
    generations, engine, parent = run.generations(collection), run.engine(collection), draft.parent
    alike = parent and parent.manifest.contracts == draft.contracts and not draft.afresh
    base = parent if parent and alike and engine.can_clone(parent.generation) else None
    if base:
        updates, replaced = draft.updates, generations.holdings(base, draft.updates)
    else:
        merged = {**(generations.entries(parent) if parent else {}), **draft.updates}
        updates, replaced = {key: entry for key, entry in merged.items() if entry}, {}
    entries = [entry for entry in updates.values() if entry]
    content = Content(run.store, draft.contracts)
    counts = content.chunk_counts(entries)
    added = {entry.document_id: counts.get(entry.version.representation_id, 0) for entry in entries}
    changes = [
        EntryChange(
            difference="",
            document_id=key,
            source=(entry or replaced[key]).source,
            entry=entry,
            chunks=added.get(key, 0),
        )
        for key, entry in sorted(updates.items())
    ]
    unnumbered = Generation(
        generation="",
        difference="",
        parent=parent.generation if parent else None,
        kind=draft.kind,
        judged_as=draft.judged_as,
        release=draft.release,
        based_on=parent.release if parent else None,
        whole=base is None,
        documents=(base.documents if base else 0) - len(replaced) + len(entries),
        chunks=(base.chunks if base else 0) - sum(row.chunks for row in replaced.values()) + sum(added.values()),
        manifest=_manifest(run, collection, draft),
        created_at=utc_now(),
        run_id=run.id,
    )
    generation = generations.declare(unnumbered, changes)

    def batches() -> Iterator[Batch]:
        with run.progress(f"Indexing {collection}", sum(added.values())) as advance:
            for batch in content.batches(entries):
                yield batch
                advance(len(batch.rows))

    meta = IndexMeta(generation.generation, draft.contracts, draft.restrictions)
    with Cores() as cores:
        engine.build(meta, batches(), base.generation if base else None, list(replaced), cores.spread)
    return generation


def _manifest(run: Run, collection: str, draft: Draft) -> Manifest:
    judged = draft.parent if draft.kind != "content" else None
    return Manifest(
        contracts=draft.contracts,
        content=draft.content,
        restrictions=draft.restrictions,
        parsers=parser_contracts(),
        tables={table.name: table.version() for table in run.store.tables},
        packages=_package_versions(),
        next_turn=Registry(run.store, collection, draft.content).next_turn(),
        checked_with=judged.manifest.checked_with if judged else run.check_files(collection),
    )


@cache
def _package_versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES}
