"""Names the kinds of difference between two similar texts. It errs towards finding one."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import get_args

from knowledge_pipeline.model.relations import TextDifference
from knowledge_pipeline.similarity.shingles import Text
from knowledge_pipeline.stages.relate import vocabulary
from knowledge_pipeline.stages.relate.alignment import Change, changes
from knowledge_pipeline.stages.relate.vocabulary import CODE, FILLERS, NEGATION, NEGATIVE_PREFIXES, NUMBER, PARTICLES

_CONTEXT = 4  # tokens on each side, by which a changed syllable is seen as part of its word
_LONGEST_SENTENCE = 80
_SHORTEST_MISSPELLING = 6


def between_versions(a: Text, b: Text) -> tuple[TextDifference, ...]:
    """There is none if one text only adds sentences, or mends spelling, spacing and punctuation."""
    found: set[TextDifference] = set()
    adding: set[bool] = set()
    for change in changes(a, b):
        found |= _critical(a, [change.a], b, [change.b])
        text, side = (a, change.a) if change.a else (b, change.b)
        if not (change.a and change.b) and text.starts_sentence(side.start) and text.starts_sentence(side.stop):
            adding.add(text is a)
        elif not _is_slight(_tokens(a, [change.a]), _tokens(b, [change.b])):
            found.add("wording")
    # Two texts that each have sentences of their own are more likely filled-in templates than versions.
    return _ordered(found | {"wording"} if len(adding) == 2 else found)


def between_part_and_whole(part: Text, whole: Text) -> tuple[TextDifference, ...]:
    """What the whole says in other sentences is no difference."""
    found: set[TextDifference] = set()
    for change in changes(part, whole):
        facing = _facing(whole, change)
        found |= _critical(part, [change.a], whole, facing)
        own_sentences = not any(facing) and part.starts_sentence(change.a.start) and part.starts_sentence(change.a.stop)
        if not own_sentences and not _is_slight(_tokens(part, [change.a]), _tokens(whole, facing)):
            found.add("wording")
    return _ordered(found)


def between_languages(a: str, b: str) -> tuple[TextDifference, ...]:
    """Compares what a translation keeps: figures, codes with digits, and whether anything is negated at all."""
    found: set[TextDifference] = set()
    in_a, in_b = vocabulary.figures(a), vocabulary.figures(b)
    if in_a - in_b - vocabulary.spelled_figures(b) or in_b - in_a - vocabulary.spelled_figures(a):
        found.add("number")
    codes = [{code for code in CODE.findall(text) if re.search(r"\d", code)} for text in (a, b)]
    if codes[0] != codes[1]:
        found.add("code")
    if bool(NEGATION.search(a)) != bool(NEGATION.search(b)):
        found.add("negation")
    return _ordered(found)


def _ordered(found: set[TextDifference]) -> tuple[TextDifference, ...]:
    """`wording` is named only where nothing more exact is."""
    return tuple(kind for kind in get_args(TextDifference) if kind in (found - {"wording"} or found))


def _facing(whole: Text, change: Change) -> list[range]:
    """The changed tokens of the whole, less its sentences that the part leaves out."""
    gap = change.b
    if change.a and len(gap) <= 2 * len(change.a) + 2 and gap.start > 0 and gap.stop < len(whole.tokens):
        return [gap]
    head = list(islice(takewhile(lambda at: not whole.starts_sentence(at), gap), _LONGEST_SENTENCE))
    rest = gap[len(head) :]
    tail = list(islice(takewhile(lambda at: not whole.starts_sentence(at + 1), rest[::-1]), _LONGEST_SENTENCE))
    return [gap[: len(head)], rest[len(rest) - len(tail) :]]


def _critical(a: Text, in_a: Sequence[range], b: Text, in_b: Sequence[range]) -> set[TextDifference]:
    found: set[TextDifference] = set()
    old, new = _tokens(a, in_a), _tokens(b, in_b)
    if _marks(NUMBER, a, in_a) != _marks(NUMBER, b, in_b) or _is_unit(a, in_a[0], old, new):
        found.add("number")
    if _marks(CODE, a, in_a) != _marks(CODE, b, in_b):
        found.add("code")
    if len(_marks(NEGATION, a, in_a)) != len(_marks(NEGATION, b, in_b)) or _is_prefixed(old, new):
        found.add("negation")
    return found


def _tokens(text: Text, sides: Sequence[range]) -> list[str]:
    return [token for side in sides for token in text.tokens[side.start : side.stop]]


def _marks(pattern: re.Pattern[str], text: Text, sides: Sequence[range]) -> list[str]:
    """The matches that reach into the changed tokens."""
    found = []
    for side in filter(None, sides):
        spans = text.spans
        start, end = spans[side.start][0], spans[side.stop - 1][1]
        around = spans[max(side.start - _CONTEXT, 0)][0], spans[min(side.stop + _CONTEXT, len(spans)) - 1][1]
        found += [m[0] for m in pattern.finditer(text.text, *around) if m.end() > start and m.start() < end]
    return found


def _is_unit(text: Text, side: range, old: list[str], new: list[str]) -> bool:
    """30 days against 30 weeks, 5 mW against 5 MW, or 10mg against 10ml."""
    if not (old and new) or old[0] in FILLERS | PARTICLES or old[0] == new[0]:
        return False
    if old[0][0].isdigit() and new[0][0].isdigit():
        return True
    return not text.starts_sentence(side.start) and bool(NUMBER.fullmatch(text.tokens[side.start - 1]))


def _is_prefixed(old: list[str], new: list[str]) -> bool:
    """Safe against unsafe, enabled against disabled, or 승인 against 미승인."""
    short, long = sorted((_content(old), _content(new)), key=len)
    if not short and long.isascii():
        return False  # "in" is a word as well
    return any(long in (prefix + short, prefix + short.removeprefix("en")) for prefix in NEGATIVE_PREFIXES)


def _content(tokens: list[str]) -> str:
    """Without case, spacing, hyphens and fillers."""
    return "".join(token for token in tokens if token not in FILLERS).lower().replace("-", "").replace("’", "'")


def _is_slight(old: list[str], new: list[str]) -> bool:
    a, b = _content(old), _content(new)
    return a == b or (len(old) == len(new) == 1 and new[0].islower() and _is_misspelling(a, b))


def _is_misspelling(a: str, b: str) -> bool:
    """A letter added, or two swapped, inside a long word. A replaced letter too often makes another word."""
    same = sum(takewhile(bool, map(str.__eq__, a, b, strict=False)))
    if not same or max(len(a), len(b)) < _SHORTEST_MISSPELLING:
        return False
    a, b = a[same:], b[same:]
    return a[1:] == b or b[1:] == a or a[1::-1] + a[2:] == b
