"""Finds principals that differ only in letter case. An `allow` is exact, so one of them is probably a slip."""

from collections.abc import Iterable

import msgspec

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.registry import AT_SOURCE, Registry


def allowed_names(registry: Registry) -> set[str]:
    given = registry.objects(AT_SOURCE).select("access").unique().collect().to_series()
    return {name for text in given for name in msgspec.json.decode(text, type=Access).allow}


def near_matches(names: Iterable[str], allowed: set[str]) -> list[str]:
    """A sentence for each of `names` that an `allow` spells otherwise."""
    spellings: dict[str, set[str]] = {}
    for name in allowed:
        spellings.setdefault(name.casefold(), set()).add(name)
    pairs = {(name, other) for name in names for other in spellings.get(name.casefold(), ()) if other != name}
    return [
        f"An `allow` names {other}, which does not admit {name}: letter case counts there."
        for name, other in sorted(pairs)
        if (other, name) not in pairs or name > other
    ]


def near_callers(store: Store, collection: str, principals: Iterable[str]) -> list[str]:
    return near_matches(principals, allowed_names(Registry.newest(store, collection, utc_now())))
