"""The filter that keeps from a caller all that it may not read."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from knowledge_pipeline.model.access import denial_names
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.rows import Filter, IndexMeta, Period, Terms
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.generations import Generations
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.restrictions import is_ahead, outstanding


def access_filter(held: frozenset[str], now: datetime) -> Filter:
    """What the rows themselves say. An application that queries the alias with its own client does the same."""
    denied = Terms("deny", denial_names(held))
    return Filter(must=(Terms("allow", held),), must_not=(denied, Period("expires_at", end=now)))


class Overlay(NamedTuple):
    """What has been taken away since one generation was built."""

    narrowed: Mapping[str, Entry | None]
    revoked_principals: frozenset[str]

    @classmethod
    def load(cls, store: Store, collection: str, meta: IndexMeta, now: datetime) -> Overlay:
        registry, generations = Registry.newest(store, collection, now), Generations(store, collection)
        narrowed = {}
        if is_ahead(registry.cursor, meta.restrictions):
            narrowed = outstanding(generations, generations.get(meta.generation), registry)
        return cls(narrowed, frozenset(registry.revocations.everywhere))

    def filter(self, held: frozenset[str], now: datetime) -> Filter:
        if held & self.revoked_principals:
            return Filter(must=(Terms("allow", frozenset()),))
        hidden = frozenset(
            document_id
            for document_id, entry in self.narrowed.items()
            if not entry or not entry.access.permits(held) or (entry.expires_at and entry.expires_at <= now)
        )
        return access_filter(held, now) & Filter(must_not=(Terms("document_id", hidden),) if hidden else ())
