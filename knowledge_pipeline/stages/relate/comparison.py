"""Decides from two texts whether one is a version or an excerpt of the other."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from knowledge_pipeline.model.relations import Evidence, Match
from knowledge_pipeline.similarity.shingles import Hashes, Text
from knowledge_pipeline.stages.relate.differences import between_part_and_whole, between_versions

NEAR, CONTAINED = 0.6, 0.8
PART_AT_MOST = 0.7  # of the whole's length; a longer one is a version of it
_SHORTEST_PART = 20  # shingles


class Pairs(NamedTuple):
    """One text, and those to compare it with."""

    digest: str
    text: str
    others: Mapping[str, str]

    def characters(self) -> int:
        return len(self.text) + sum(map(len, self.others.values()))

    def matches(self) -> list[Match]:
        own = self.digest, Text(self.text)
        pairs = (sorted([own, (digest, Text(text))]) for digest, text in self.others.items())
        return [match for a, b in pairs if (match := compare(*a, *b))]


def compare(a: str, text_a: Text, b: str, text_b: Text) -> Match | None:
    if len(text_a.distinct) > len(text_b.distinct):
        return compare(b, text_b, a, text_a)
    short, long = len(text_a.distinct), len(text_b.distinct)
    if not (shared := count_shared(text_a.distinct, text_b.distinct)):
        return None
    resemblance, containment = round(shared / (short + long - shared), 3), round(shared / short, 3)
    if containment >= CONTAINED and _SHORTEST_PART <= short <= PART_AT_MOST * long:
        in_text = between_part_and_whole(text_a, text_b)
        return Match(a, b, "contained", Evidence(resemblance=resemblance, containment=containment, in_text=in_text))
    if resemblance >= NEAR:
        in_text = between_versions(text_a, text_b)
        return Match(a, b, "near", Evidence(resemblance=resemblance, containment=containment, in_text=in_text))
    return None


def count_shared(a: Hashes, b: Hashes) -> int:
    """Both are sorted, and neither repeats a value."""
    short, long = (a, b) if len(a) <= len(b) else (b, a)
    return int(np.count_nonzero(long.take(long.searchsorted(short), mode="clip") == short))
