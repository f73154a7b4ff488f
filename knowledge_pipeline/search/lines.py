"""The cited lines of a stored file, with nothing in them but the passage's own words and the marks between them.

A file holds text that was never indexed (comments, link targets, attributes), and a citation must not reveal it.
Rather than know each format's hiding places, the lines are aligned with the passage, and other words are left out.
"""

import re
from difflib import SequenceMatcher
from itertools import groupby

from msgspec import Struct

from knowledge_pipeline.model.text import decode, normalize
from knowledge_pipeline.search.citations import Passage
from knowledge_pipeline.store.catalog import Store

LEFT_OUT = "…"
_MAX_CHARACTERS = 50_000
# Hangul, kana and Han count a letter at a time, since emphasis often ends inside their words.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class Line(Struct, frozen=True):
    number: int
    text: str


def cited_lines(store: Store, passage: Passage) -> list[Line]:
    """Empty where the citation names no lines, or the lines do not show the passage recognisably."""
    ranges = [place.lines for place in passage.places if place.lines and not place.attachment]
    if not ranges:
        return []
    try:
        text = normalize(decode(store.blob(store.settings.tenant_of(passage.source), passage.raw_digest)))
    except ValueError:
        return []
    first, last = min(first for first, _ in ranges), max(last for _, last in ranges)
    shown = keep_only("\n".join(text.split("\n", last)[first - 1 : last]), passage.text)
    return [Line(number, line) for number, line in enumerate(shown.split("\n"), first)] if shown else []


def keep_only(source: str, indexed: str) -> str | None:
    """`source`, with each run of words that are not those of `indexed` replaced by one mark a line."""
    if len(source) > _MAX_CHARACTERS:
        return None
    words, wanted = list(_WORD.finditer(source)), _WORD.findall(indexed)
    blocks = SequenceMatcher(None, [word[0] for word in words], wanted, autojunk=False).get_matching_blocks()
    kept = {at for block in blocks for at in range(block.a, block.a + block.size)}
    if len(kept) * 2 < len(wanted):
        return None
    parts, done = [], 0
    for is_kept, run in groupby(range(len(words)), kept.__contains__):
        if not is_kept:
            hidden = [words[at] for at in run]
            start, end = hidden[0].start(), hidden[-1].end()
            parts += [source[done:start], re.sub(r"[^\n]+", LEFT_OUT, source[start:end])]
            done = end
    return "".join([*parts, source[done:]])
