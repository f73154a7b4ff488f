"""The filter that keeps from a caller all that it may not read."""

from collections.abc import Mapping
from copy import replace
from datetime import datetime
from typing import NamedTuple

from knowledge_pipeline.model.access import denial_names
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.revocations import Revocations
from knowledge_pipeline.model.rows import Filter, IndexMeta, Period, Terms
from knowledge_pipeline.search.hits import Hit
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.generations import Generations
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.restrictions import is_ahead, outstanding, overtaken


def access_filter(held: frozenset[str], now: datetime) -> Filter:
    """What the rows themselves say. An application that queries the alias with its own client does the same."""
    return Filter(
        must=(Terms("allow", held),), must_not=(Terms("deny", denial_names(held)), Period("expires_at", end=now))
    )


class Overlay(NamedTuple):
    """What has been taken away, or overtaken, since one generation was built."""

    narrowed: Mapping[str, Entry | None]
    overtaken: Mapping[str, datetime]  # when each document's next text came, or comes
    revocations: Revocations

    @classmethod
    def load(cls, store: Store, collection: str, meta: IndexMeta, now: datetime) -> Overlay:
        registry, generations = Registry.newest(store, collection, now), Generations(store, collection)
        ahead, generation = is_ahead(registry.cursor, meta.restrictions), generations.get(meta.generation)
        narrowed = outstanding(generations, generation, registry) if ahead else {}
        # A purge erases a document from the generation's record too, while this index may still have its rows.
        purged = (d for d in registry.decisions if d.kind == "purge" and d.seq > meta.restrictions.decisions)
        narrowed |= dict.fromkeys(d.document_id for d in purged if d.document_id)
        return cls(narrowed, overtaken(generations, generation, registry), registry.revocations)

    def filter(self, held: frozenset[str], now: datetime) -> Filter:
        if self.revocations.bars(held):
            return Filter(must=(Terms("allow", frozenset()),))
        hidden = frozenset(
            document_id
            for document_id, entry in self.narrowed.items()
            if not entry or not entry.access.permits(held) or (entry.expires_at and entry.expires_at <= now)
        )
        return access_filter(held, now) & Filter(must_not=(Terms("document_id", hidden),) if hidden else ())

    def marked(self, hit: Hit, now: datetime) -> Hit:
        since = self.overtaken.get(hit.document_id)
        return replace(hit, stale_since=since) if since and since <= now and not hit.stale_since else hit
