"""Runs a query's legs on one index, deep enough that neither one document nor its copies fill them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Literal

from knowledge_pipeline.engines.base import Index, Scored
from knowledge_pipeline.model.rows import Filter, Terms, Vectors
from knowledge_pipeline.search.copies import Sameness, fold, sameness
from knowledge_pipeline.search.fusion import Key, Leg, by_keyword, fuse, key_of, ordered

Mode = Literal["hybrid", "keyword", "vector"]
_LEG_DEPTH = 50
_MAX_DEPTH = 4000
_ROUNDS = 6


def query_text(wordings: Sequence[str]) -> str:
    """What both legs search for."""
    return "\n".join(wordings)


def share_of(k: int, per_document: int | None = None) -> int:
    """How many of `k` places one document may take while others wait."""
    return per_document or min(3, (k + 1) // 2)


def spread(ranked: list[Scored], k: int, share: int) -> list[Scored]:
    """The best `k`, in order. A document gets more than its share only if places would stay empty."""
    taken: Counter[str] = Counter()
    turns = []
    for at, hit in enumerate(ranked):
        taken[hit.row.document_id] += 1
        turns.append((taken[hit.row.document_id] > share, at))
    return [ranked[at] for at in sorted(at for _, at in sorted(turns)[:k])]


def candidates(
    index: Index,
    encode: Callable[[], Vectors],
    wordings: Sequence[str],
    filter: Filter,
    mode: Mode,
    k: int,
    share: int,
    authority: Mapping[str, int],
) -> list[Scored]:
    """Passages in order, enough to fill `k` places. `wordings` are the query and what its synonyms make of it.

    `encode` gives the vector of their `query_text`, and is called only if the mode needs it.
    """
    text = query_text(wordings)
    vector = cache(encode)
    keyword = _Search(partial(index.keyword, text))
    nearest = _Search(lambda filter, depth: index.vector(vector(), filter, depth))
    legs = {"hybrid": [keyword, nearest], "keyword": [keyword], "vector": [nearest]}[mode]

    def combined() -> list[Scored]:
        found = [leg.result() for leg in legs]
        if mode == "hybrid":
            return fuse(wordings, *found)
        return by_keyword(wordings, *found) if mode == "keyword" else found[0].hits

    depth = first_depth = max(_LEG_DEPTH, k + 10)  # so the usual values of k give one order
    crowding: frozenset[str] = frozenset()
    for _ in range(_ROUNDS):
        rest = filter & Filter(must_not=(Terms("text_digest", crowding),) if crowding else ())
        for leg in legs:
            if not leg.whole:
                leg.run(rest, depth)
        more = {digest for leg in legs for digest in leg.crowding(k, share)}
        if more <= crowding:
            break
        crowding, depth = crowding | more, min(2 * depth, _MAX_DEPTH)
    ranked = combined()
    if crowding and len(kept := fold(ranked, authority)) < len(ranked):
        # The copies of a document's best passage may have pushed out its other passages.
        chosen = frozenset(row.document_id for row, _ in kept if row.text_digest in crowding)
        for leg in legs:
            leg.add(filter & Filter(must=(Terms("document_id", chosen),)), first_depth)
        ranked = combined()
    return ranked


class _Search:
    """One leg, over several rounds."""

    def __init__(self, search: Callable[[Filter, int], list[Scored]]) -> None:
        self._search = search
        self._found: dict[Key, Scored] = {}
        self.whole = False

    def add(self, filter: Filter, depth: int) -> int:
        hits = self._search(filter, depth)
        # The first score stands: another filter may change its last digit, and so which of several copies leads.
        self._found = {key_of(hit.row): hit for hit in hits} | self._found
        return len(hits)

    def run(self, filter: Filter, depth: int) -> None:
        self.whole = self.add(filter, depth) < depth

    def result(self) -> Leg:
        return Leg(ordered(list(self._found.values())), self.whole)

    def crowding(self, k: int, share: int) -> list[str]:
        """If it cannot fill `k` places yet, the texts that have more rows in it than they can use."""
        ordinals: dict[Sameness, list[int]] = defaultdict(list)
        for row, _ in self._found.values():
            ordinals[sameness(row)].append(row.ordinal)
        places = {group: min(share, len(set(own))) for group, own in ordinals.items()}
        if self.whole or sum(places.values()) >= k:
            return []
        return [group[0] for group, own in ordinals.items() if len(own) > places[group]]
