"""Makes one order of what the keyword and the vector search found.

Each leg counts by how far a passage stands out in it, so a leg that is unsure says little. Ranks, or scores
stretched to one range, would let its best guess weigh as much as the other leg's clear match.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from knowledge_pipeline.engines.base import Scored
from knowledge_pipeline.engines.terms import CJK, exact_terms, plain, query_words, searched_text, words
from knowledge_pipeline.model.canonical import language_of
from knowledge_pipeline.model.rows import Row

_VECTOR_WEIGHT = 5.5  # of closing the whole distance from the leg's last passage to the query itself
_EXACT_WEIGHT = 2.0  # of holding every code in the query
_LEAST_BEST_KEYWORD = 1.5  # in a few passages no word is rare, and BM25 stays near zero
_PIECE = re.compile("[a-z]+|[0-9]{1,3}")

Key = tuple[str, str]


class Leg(NamedTuple):
    hits: list[Scored]  # best first
    whole: bool  # nothing else matches


def key_of(row: Row) -> Key:
    """An index of the past holds one chunk in several revisions."""
    return row.representation_id, row.chunk_id


def by_keyword(wordings: Sequence[str], keyword: Leg) -> list[Scored]:
    exact = _exactness(wordings, keyword.hits)
    return ordered([Scored(row, score + exact.get(key_of(row), 0)) for row, score in keyword.hits])


def fuse(wordings: Sequence[str], keyword: Leg, vector: Leg) -> list[Scored]:
    """`wordings` are the query and what its synonyms make of it."""
    rows = {key_of(row): row for row, _ in (*keyword.hits, *vector.hits)}
    lexical = _across_languages(wordings, rows, _keyword_lead(keyword), [key_of(row) for row, _ in vector.hits])
    near, exact = _vector_lead(vector), _exactness(wordings, keyword.hits)
    return ordered(
        [Scored(row, lexical.get(key, 0) + near.get(key, 0) + exact.get(key, 0)) for key, row in rows.items()]
    )


def ordered(hits: list[Scored]) -> list[Scored]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.row.path, hit.row.ordinal, hit.row.source))


def _keyword_lead(leg: Leg) -> dict[Key, float]:
    if not leg.hits:
        return {}
    floor = 0 if leg.whole else leg.hits[-1].score
    scale = max(1, _LEAST_BEST_KEYWORD / max(leg.hits[0].score, 1e-9))
    return {key_of(row): (score - floor) * scale for row, score in leg.hits}


def _vector_lead(leg: Leg) -> dict[Key, float]:
    """As a share of the distance, since one model's cosines lie between 0.7 and 0.9 and another's between 0 and 0.7."""
    floor = leg.hits[-1].score if leg.hits else 0
    return {key_of(row): _VECTOR_WEIGHT * (score - floor) / max(1 - floor, 0.01) for row, score in leg.hits}


def _exactness(wordings: Sequence[str], hits: list[Scored]) -> dict[Key, float]:
    """E204 and E205 are neighbours to a model, and to BM25 a code is one word among the others."""
    wanted = [codes for wording in wordings if (codes := set(exact_terms(plain(wording))))]
    pieces = {max(_PIECE.findall(code), key=len, default="") for codes in wanted for code in codes}
    scores = {}
    for row, _ in hits if wanted else ():
        lines = [line for line in searched_text(row).split("\n") if any(piece in line for piece in pieces)]
        held = set(exact_terms("\n".join(lines)))
        scores[key_of(row)] = _EXACT_WEIGHT * max(len(codes & held) / len(codes) for codes in wanted)
    return scores


def _across_languages(
    wordings: Sequence[str], rows: dict[Key, Row], lead: dict[Key, float], nearest: list[Key]
) -> dict[Key, float]:
    """Keywords cannot judge a passage in another language than the query's, unless it has all the query's names.

    Its stray matches count for nothing. Nor does its lack of matches count against it: it gets the keyword score
    of the same rank as its own in the vector leg. That is left out where some passage has the query word for word.
    """
    korean = language_of(wordings[0]) == "ko"
    foreign = {key for key, row in rows.items() if _is_foreign(row, korean)}
    if not foreign:
        return lead
    asked = [_Wording.of(wording) for wording in wordings]
    kept = {
        key: score
        for key, score in lead.items()
        if key not in foreign or any(wording.names_are_in(searched_text(rows[key])) for wording in asked)
    }
    if any(wording.is_in(searched_text(rows[key])) for key in list(kept)[:3] for wording in asked):
        return kept
    native = [score for key, score in lead.items() if key not in foreign]
    for key, score in zip(nearest, native, strict=False):
        if key in foreign:
            kept[key] = max(kept.get(key, 0), score)
    return kept


def _is_foreign(row: Row, korean_query: bool) -> bool:
    """By the passage itself: a Korean document may have an English section, and the reverse."""
    cjk = any(not text.isascii() and CJK.search(text) for text in (row.text, *row.heading_path, row.title, row.path))
    return not cjk if korean_query else cjk and row.language == "ko"


class _Wording(NamedTuple):
    names: frozenset[str]  # the stems of the words that are not Korean
    korean: list[str]  # how each Korean word begins

    @classmethod
    def of(cls, wording: str) -> "_Wording":
        return cls(frozenset(query_words(wording)), [word[:2] for word in CJK.findall(plain(wording))])

    def names_are_in(self, text: str) -> bool:
        return bool(self.names) and self.names <= set(words(text))

    def is_in(self, text: str) -> bool:
        return all(start in text for start in self.korean) and self.names <= set(words(text))
