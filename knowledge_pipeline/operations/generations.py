"""Lists a collection's generations, and tells what the tables still hold of each."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.releases import EntryChange, GateStatus, Generation, GenerationKind
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.workers.run import Run

GenerationState = Literal["active", "candidate", "superseded", "unreleased"]


class Listed(Struct, frozen=True, kw_only=True):
    generation: str
    state: GenerationState
    kind: GenerationKind
    parent: str | None
    content_of: str  # the content generation that it narrows, restores or brings back; else itself
    documents: int
    chunks: int
    gates: dict[str, GateStatus]
    in_engine: bool  # if not, a rollback or a replay rebuilds it from the tables
    created_at: datetime
    published_at: datetime | None
    run_id: str


def list_generations(run: Run, collection: str, most: int | None = None) -> list[Listed]:
    """Newest first."""
    table = run.store.generations[collection]
    newest = table.scan().sort("seq", descending=True)
    return describe(run, collection, table.read(newest if most is None else newest.head(most)))


def describe(run: Run, collection: str, generations: list[Generation]) -> list[Listed]:
    published, held = run.generations(collection).published(), set(run.engine(collection).generations())
    states: dict[str, GenerationState] = dict.fromkeys(published, "superseded")
    if waiting := candidate(run, collection):
        states[waiting.generation] = "candidate"
    if active := run.active(collection):
        states[active.generation] = "active"
    return [
        Listed(
            generation=generation.generation,
            state=states.get(generation.generation, "unreleased"),
            kind=generation.kind,
            parent=generation.parent,
            content_of=generation.judged_as,
            documents=generation.documents,
            chunks=generation.chunks,
            gates={gate: v.status for gate, v in run.generations(collection).verdicts(generation).items()},
            in_engine=generation.generation in held,
            created_at=generation.created_at,
            published_at=published.get(generation.generation),
            run_id=generation.run_id,
        )
        for generation in generations
    ]


def purged_documents(run: Run, collection: str, since: Generation | None = None) -> set[str]:
    after = since.manifest.restrictions.decisions if since else 0
    purges = run.store.decisions[collection].scan(after).filter(pl.col("kind") == "purge")
    return set(purges.select("document_id").drop_nulls().collect().to_series())


def incomplete(run: Run, generation: Generation, holdings: Mapping[str, EntryChange]) -> set[str]:
    """Those of these documents for which the tables hold other chunks than the generation counted."""
    entries = [row.entry for row in holdings.values() if row.entry]
    counts = Content(run.store, generation.manifest.contracts).chunk_counts(entries)
    return {
        e.document_id for e in entries if counts.get(e.version.representation_id, 0) != holdings[e.document_id].chunks
    }
