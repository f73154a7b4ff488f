"""The deny overlay: what has been taken away since a generation was built.

It is derived from the registry and the decisions, so a restriction is in it the moment that it is recorded.
Readers subtract it from their answers, and `publish` turns it into a restrict-only generation.
"""

from datetime import datetime

import polars as pl

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.force import overtaken_at, restricted
from knowledge_pipeline.model.releases import Cursor, Entry, Generation
from knowledge_pipeline.store.generations import Generations, generation_number
from knowledge_pipeline.store.registry import Registry


def is_ahead(now: Cursor, then: Cursor) -> bool:
    """Whether anything was recorded between the two."""
    _require_intact(now, then)
    return now.decisions > then.decisions or now.sources != then.sources


def _require_intact(now: Cursor, then: Cursor) -> None:
    """Lost records may have been restrictions, so search fails closed."""
    if now.decisions < then.decisions or any(head < then.sources.get(name, 0) for name, head in now.sources.items()):
        raise PipelineError(
            "The store's tables are missing or older than the index, so today's access cannot be known and nothing "
            "is served. Check `store`, or restore the tables."
        )


def may_differ(generations: Generations, generation: Generation, registry: Registry, since: Cursor) -> set[str]:
    """The documents touched after `since`, and those of sources that have left the collection."""
    left = since.sources.keys() - registry.cursor.sources.keys()
    touched = registry.touched_since(since)
    if left:
        touched.update(generations.held(generation, pl.col("source").is_in(left)).collect()["document_id"])
    return touched


def outstanding(generations: Generations, generation: Generation, registry: Registry) -> dict[str, Entry | None]:
    """Each document that the generation serves too widely, as it may still be served, or None if not at all."""
    _require_intact(registry.cursor, generation.manifest.restrictions)
    touched = may_differ(generations, generation, registry, generation.manifest.restrictions)
    if not touched:
        return {}
    entries = generations.entries(generation, touched)
    rows, now = registry.documents(entries), registry.cursor.at
    narrowed = {key: restricted(entry, rows[key], registry.revocations, now) for key, entry in entries.items()}
    return {key: entry for key, entry in narrowed.items() if entry != entries[key]}


def overtaken(generations: Generations, generation: Generation, registry: Registry) -> dict[str, datetime]:
    """When each document got a newer text than the generation serves, or will get one by its `valid_from`."""
    content, now = generation.manifest.content, registry.cursor
    if (now.sources, now.decisions) == (content.sources, content.decisions) and not generation.manifest.next_turn:
        return {}
    dated = registry.objects(pl.col("turns").list.max() > content.at).select("document_id")
    touched = {*registry.touched_since(content), *dated.collect().to_series()}
    entries = generations.entries(generation, touched) if touched else {}
    rows = registry.standing(entries) if entries else {}
    return {key: since for key, entry in entries.items() if (since := overtaken_at(entry, rows.get(key, ())))}


def is_outdated(generations: Generations, pointer: str) -> bool:
    """Whether other content has been released since, as by another machine that has an index of its own."""
    last = generations.last_published()
    if not last or generation_number(last.generation) <= generation_number(pointer):
        return False
    return generations.get(last.generation).release != generations.get(pointer).release
