"""Finds the files that were moved and edited at once, from their parsed text, names and folders."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.stages.identify.likeness import (
    Profile,
    Text,
    agreements,
    are_distinct,
    name_of,
    overlap,
    profile_of,
)
from knowledge_pipeline.store.table import Partition

# The least share of text in common, by how many of the file name and the title agree.
MOVED = (0.6, 0.45, 0.3)
RETURNED = (1.1, 0.7, 0.7)  # with no departure in the same scan to go by, it takes more
RELATED = 0.3
_WEIGHTS = {"name": 0.2, "title": 0.1, "folders": 0.3}  # in ranking rivals, beside the share of text
_MARGIN = 0.08  # by which a pair must beat every rival of either file
_SAMPLE, _TOO_COMMON, _CANDIDATES, _LOADED_AT_ONCE = 128, 24, 8, 500


class Pair(NamedTuple):
    old: int
    new: int
    common: float
    contained: float


class Profiles:
    """Reads each parse once."""

    def __init__(self, parses: Partition[CanonicalDocument]) -> None:
        self._parses = parses
        self._loaded: dict[str, Profile | None] = {}

    def load(self, keys: Iterable[str]) -> None:
        wanted = sorted(set(keys) - self._loaded.keys())
        self._loaded |= dict.fromkeys(wanted)
        for some in batched(wanted, _LOADED_AT_ONCE, strict=False):
            for document in self._parses.read(self._parses.having(some)):
                self._loaded[document.parse_key] = profile_of(document)

    def __getitem__(self, key: str) -> Profile | None:
        self.load([key])
        return self._loaded[key]


def similar_pairs(olds: Sequence[Text], news: Sequence[Text]) -> Iterator[Pair]:
    """Compares each new text with the few old ones that share its rarer phrases, its name or its title."""
    phrases: dict[int, list[int]] = defaultdict(list)
    labels: dict[Hashable, list[int]] = defaultdict(list)
    for at, text in enumerate(olds):
        for phrase in text.profile.pairs[:_SAMPLE].tolist():
            phrases[phrase].append(at)
        for label in _labels(text):
            labels[label].append(at)
    for new, text in enumerate(news):
        holders = [phrases[phrase] for phrase in text.profile.pairs.tolist() if phrase in phrases]
        votes = Counter(at for some in holders if len(some) <= _TOO_COMMON for at in some)
        named = {at for label in _labels(text) if len(labels.get(label, ())) <= _TOO_COMMON for at in labels[label]}
        # Where every phrase is common, a few of those that have them still show that it is no new text.
        voted = [at for at, _ in votes.most_common(_CANDIDATES)] or min(holders, key=len, default=[])[:_CANDIDATES]
        for old in sorted(named.union(voted)):
            yield Pair(old, new, *overlap(olds[old].profile.pairs, text.profile.pairs))


def clear_pairs(
    pairs: Iterable[Pair], olds: Sequence[Text], news: Sequence[Text], least: Sequence[float]
) -> list[Pair]:
    """The pairs whose files are each other's best match by a margin. Settling one may clear the way for another."""
    scored = []
    for pair in pairs:
        old, new = olds[pair.old], news[pair.new]
        agreed = agreements(old, new)
        if pair.common >= least[len(agreed)] and not are_distinct(old, new):
            hints = sum(_WEIGHTS[label] for label in agreed) + _WEIGHTS["folders"] * _shared_folders(old.path, new.path)
            scored.append((pair.common + hints, pair))
    scored.sort(reverse=True)
    settled: list[Pair] = []
    while scored:
        ranks: dict[tuple[str, int], list[float]] = defaultdict(list)
        for score, pair in scored:
            ranks["old", pair.old].append(score)
            ranks["new", pair.new].append(score)
        won = [p for score, p in scored if _leads(score, ranks["old", p.old]) and _leads(score, ranks["new", p.new])]
        if not won:
            break
        settled += won
        left, arrived = {pair.old for pair in won}, {pair.new for pair in won}
        scored = [(score, pair) for score, pair in scored if pair.old not in left and pair.new not in arrived]
    return settled


def _leads(score: float, ranked: list[float]) -> bool:
    return len(ranked) == 1 or score >= ranked[1] + _MARGIN


def _labels(text: Text) -> list[Hashable]:
    endings: list[Hashable] = [tuple(text.path.split("/")[-parts:]) for parts in (2, 3)]
    return [name_of(text.path), *endings, *[("title", text.profile.title)] * bool(text.profile.title)]


def _shared_folders(old: str, new: str) -> float:
    a, b = set(old.split("/")[:-1]), set(new.split("/")[:-1])
    return len(a & b) / len(a | b) if a or b else 1.0
