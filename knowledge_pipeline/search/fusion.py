"""Makes one order of what the keyword and the vector search found.

Each leg counts by how far a passage stands out in it, so a leg that is unsure says little. Ranks, or scores
stretched to one range, would let its best guess weigh as much as the other leg's clear match.
"""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from knowledge_pipeline.engines.base import Scored
from knowledge_pipeline.engines.terms import (
    CJK,
    exact_terms,
    plain,
    query_words,
    searched_text,
    without_function_words,
    words,
)
from knowledge_pipeline.model.canonical import language_of
from knowledge_pipeline.model.rows import Row
from knowledge_pipeline.search.sentences import coverage

_VECTOR_WEIGHT = 7.0  # of closing the whole distance from the leg's last passage to the query itself
_SENTENCE_WEIGHT, _HEADING_WEIGHT = 3.0, 1.0  # of having the whole query in one sentence, and in the headings
_FEW_WORDS = 3
_READ_CLOSELY = 15  # passages
_EXACT_WEIGHT = 4.0  # of holding the code that is the whole query
_JUST_BELOW, _JUST_ABOVE = 0.99, 1e-6
_LEAST_BEST_KEYWORD = 1.5  # in a few passages no word is rare, and BM25 stays near zero
_LETTER_AND_DIGIT = re.compile("[a-z][^0-9]*[0-9]")
_PIECE = re.compile("[a-z]+|[0-9]{1,3}")

type Key = tuple[str, str]


class Leg(NamedTuple):
    hits: list[Scored]  # best first
    whole: bool  # nothing else matches


def key_of(row: Row) -> Key:
    """An index of the past holds one chunk in several revisions."""
    return row.representation_id, row.chunk_id


def by_keyword(wordings: Sequence[str], keyword: Leg) -> list[Scored]:
    matching = {key_of(row) for row, _ in keyword.hits}
    return _by_codes([_Wording.of(wording) for wording in wordings], keyword.hits, matching)


def fuse(wordings: Sequence[str], keyword: Leg, vector: Leg) -> list[Scored]:
    """`wordings` are the query and what its synonyms make of it."""
    asked = [_Wording.of(wording) for wording in wordings]
    rows = {key_of(row): row for row, _ in (*keyword.hits, *vector.hits)}
    texts = [searched_text(row) for row, _ in keyword.hits[:3]]
    literal = [(wording, text) for text in texts for wording in asked if wording.is_in(text)]
    lexical = _keyword_lead(keyword, trusted=bool(literal) or vector.whole)
    korean = language_of(wordings[0]) == "ko"
    foreign = {key for key, row in rows.items() if _is_foreign(row, korean)}
    for key in (matched := foreign & lexical.keys()) - _named(asked, {key: rows[key] for key in matched}):
        del lexical[key]
    near = _vector_lead(vector)
    scores = {key: lexical.get(key, 0) + near.get(key, 0) for key in rows}
    judged = [Scored(row, scores[key]) for key, row in rows.items() if key not in foreign]
    best = [key_of(row) for row, _ in ordered(judged)[:_READ_CLOSELY]]  # among equals, whichever engine found them
    for key, (sentence, headings) in zip(best, coverage(wordings[0], [rows[key] for key in best]), strict=True):
        scores[key] += _SENTENCE_WEIGHT * sentence + _HEADING_WEIGHT * headings
    summed = [Scored(row, scores[key]) for key, row in rows.items()]
    matching = {key_of(row) for row, _ in keyword.hits}
    if not (foreign and judged) or any(wording.is_quoted_in(text) for wording, text in literal):
        return _by_codes(asked, summed, matching)
    # E204 is the same in every language, but a number with a Korean unit is one more match that only Korean can have.
    if all(CJK.search(code) for wording in asked for code in wording.codes):
        return ordered(_keep_places(_by_codes(asked, summed, matching), vector, foreign))
    return _by_codes(asked, _keep_places(summed, vector, foreign), matching)


def _named(asked: list[_Wording], foreign: dict[Key, Row]) -> set[Key]:
    """The passages in another language that keywords can judge: those with all the query's names.

    A question's words also turn up in code samples. So they count only if they single out one document.
    """
    texts = {key: searched_text(row) for key, row in foreign.items()}
    holders = {key for key, text in texts.items() if any(wording.names_are_in(text) for wording in asked)}
    return holders if asked[0].short or len({foreign[key].document_id for key in holders}) == 1 else set()


def _keep_places(hits: list[Scored], vector: Leg, foreign: Set[Key]) -> list[Scored]:
    """A foreign passage's lack of matches must not count against it.

    So no more of the other documents stand before it than did in the vector leg. Keywords decide only which those are.
    """
    scores = {key_of(row): score for row, score in hits}
    rising = sorted((score, row.document_id) for row, score in hits if key_of(row) not in foreign)
    others = sorted({document: score for score, document in rising}.values(), reverse=True)
    before: set[str] = set()
    for at, (row, _) in enumerate(vector.hits):
        if (key := key_of(row)) not in foreign:
            before.add(row.document_id)
        elif len(before) < len(others):
            scores[key] = max(scores[key], others[len(before)] + _JUST_ABOVE * (len(vector.hits) - at))
    return [Scored(row, scores[key_of(row)]) for row, _ in hits]


def ordered(hits: list[Scored]) -> list[Scored]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.row.path, hit.row.ordinal, hit.row.source))


def _keyword_lead(leg: Leg, *, trusted: bool) -> dict[Key, float]:
    """Low scores are raised if they can be `trusted`: the passages are few, or one has the query word for word."""
    if not leg.hits:
        return {}
    floor = 0 if leg.whole else leg.hits[-1].score
    scale = max(1, _LEAST_BEST_KEYWORD / max(leg.hits[0].score, 1e-9)) if trusted else 1
    return {key_of(row): (score - floor) * scale for row, score in leg.hits}


def _vector_lead(leg: Leg) -> dict[Key, float]:
    """As a share of the distance, since one model's cosines lie between 0.7 and 0.9 and another's between 0 and 0.7."""
    floor = leg.hits[-1].score if leg.hits else 0
    return {key_of(row): _VECTOR_WEIGHT * (score - floor) / max(1 - floor, 0.01) for row, score in leg.hits}


def _by_codes(asked: list[_Wording], hits: list[Scored], matching: Set[Key]) -> list[Scored]:
    """E204 and E205 are neighbours to a model, and to BM25 a code is one word among the others.

    So a passage gains by holding the query's codes, and one that has a neighbour instead stays behind the best that
    holds one. Only those `matching` a keyword are read.
    """
    if not (wanted := [wording for wording in asked if wording.codes]):
        return ordered(hits)
    codes = frozenset[str]().union(*(wording.codes for wording in wanted))
    pieces = {max(_PIECE.findall(code), key=len, default="") for code in codes}
    holders, others, found = [], [], set[str]()
    for row, score in hits:
        lines = _lines_with(pieces, searched_text(row)) if key_of(row) in matching else []
        if held := codes.intersection(exact_terms("\n".join(lines))):
            holders.append(Scored(row, score + _EXACT_WEIGHT * max(wording.exactness(held) for wording in wanted)))
            found |= held
        else:
            others.append(Scored(row, score))
    if shapes := [_shape(code) for code in found if _LETTER_AND_DIGIT.match(code)]:
        neighbour = re.compile(f"(?<![a-z0-9])(?:{'|'.join(shapes)})(?![a-z0-9])")
        limit = _JUST_BELOW * max(hit.score for hit in holders)
        others = [
            Scored(row, limit if score > limit and neighbour.search(searched_text(row)) else score)
            for row, score in others
        ]
    return ordered(holders + others)


def _lines_with(pieces: set[str], text: str) -> list[str]:
    return [line for line in text.split("\n") if any(piece in line for piece in pieces)]


def _shape(code: str) -> str:
    """A pattern for the code with any other digits."""
    return "[- ]?".join("[0-9]++" if part.isdigit() else re.escape(part) for part in re.findall(r"\d+|\D+", code))


def _is_foreign(row: Row, korean_query: bool) -> bool:
    """By the passage itself: a Korean document may have an English section, and the reverse."""
    if row.language != "ko" and not korean_query:
        return False
    cjk = any(not text.isascii() and CJK.search(text) for text in (row.text, *row.heading_path, row.title, row.path))
    if row.language == "ko":
        return cjk != korean_query
    return not (cjk and language_of(searched_text(row)) == "ko")


class _Wording(NamedTuple):
    names: frozenset[str]  # the stems of the words that are not Korean
    korean: list[str]  # how each Korean word begins
    codes: frozenset[str]
    length: int  # in words, a code being one
    phrase: str
    short: bool  # a few words, rather than a sentence

    @classmethod
    def of(cls, wording: str) -> _Wording:
        text = plain(wording)
        korean, length = [word[:2] for word in CJK.findall(text)], len(without_function_words(wording).split())
        names, codes = frozenset(query_words(wording)), frozenset(exact_terms(text))
        return cls(names, korean, codes, max(1, length), _letters(text), len(text.split()) <= _FEW_WORDS)

    def exactness(self, held: frozenset[str]) -> float:
        """The share of its codes that are held. They say the less, the more else the query says."""
        return len(self.codes & held) / len(self.codes) / self.length

    def names_are_in(self, text: str) -> bool:
        return not all(map(str.isdigit, self.names)) and self.names <= set(words(text))

    def is_in(self, text: str) -> bool:
        return all(start in text for start in self.korean) and self.names <= set(words(text))

    def is_quoted_in(self, text: str) -> bool:
        """Of a text that has all its words. A few words may stand in any order, and a sentence may not."""
        return self.short or self.phrase in _letters(text)


def _letters(text: str) -> str:
    """With full stops, so that a whole sentence is not quoted by a longer one."""
    return re.sub(r"[^\w.]+", "", text)
