"""Where two similar texts differ, in time that grows with their length and not with its square."""

from bisect import bisect_left
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from knowledge_pipeline.similarity.shingles import Text

_LARGEST_GAP = 40_000  # tokens on one side times tokens on the other; a larger gap counts as one change


class Change(NamedTuple):
    """Tokens of the first text, and those that stand in their place in the second. One side may be empty."""

    a: range
    b: range


def changes(a: Text, b: Text) -> Iterator[Change]:
    """In reading order. A passage that moved shows as taken out here and put in there."""
    points = np.array([(-1, -1), *_fixed_points(a, b), (len(a.tokens), len(b.tokens))])
    gaps = (points[at : at + 2].tolist() for at in np.flatnonzero((np.diff(points, axis=0) > 1).any(axis=1)))
    found = [change for (i, j), (k, m) in gaps for change in _within(a.tokens, b.tokens, i + 1, k, j + 1, m)]
    reached = 0
    for number, change in enumerate(found, 1):
        if not (change.a and change.b):
            following = found[number].a.start if number < len(found) else len(a.tokens)
            room = change.a.start - reached, following - change.a.stop
            shift = _to_whole_sentences(a, change.a, *room) if change.a else _to_whole_sentences(b, change.b, *room)
            change = Change(*(range(side.start + shift, side.stop + shift) for side in change))
        reached = change.a.stop
        yield change


def _fixed_points(a: Text, b: Text) -> list[tuple[int, int]]:
    """The positions of shingles that each text has once, as many as keep their order in both."""
    once = []
    for text in (a, b):
        values, first, counts = np.unique(text.shingles, return_index=True, return_counts=True)
        once.append((values[counts == 1], first[counts == 1]))
    _, in_a, in_b = np.intersect1d(once[0][0], once[1][0], assume_unique=True, return_indices=True)
    points = sorted(zip(once[0][1][in_a].tolist(), once[1][1][in_b].tolist(), strict=True))
    ends: list[int] = []
    lengths = []
    for _, j in points:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    kept: list[tuple[int, int]] = []
    for (i, j), length in zip(reversed(points), reversed(lengths), strict=True):
        if length == len(ends) - len(kept) - 1:
            kept.append((i, j))
    return [(i, j) for i, j in reversed(kept) if a.tokens[i] == b.tokens[j]]  # hashes may collide


def _within(a: list[str], b: list[str], i: int, k: int, j: int, m: int) -> Iterator[Change]:
    while i < k and j < m and a[i] == b[j]:
        i, j = i + 1, j + 1
    while i < k and j < m and a[k - 1] == b[m - 1]:
        k, m = k - 1, m - 1
    # Before and after an excerpt, the longer text has words that would match only by chance.
    lopsided = max(k - i, m - j) > 4 * min(k - i, m - j) + 8
    if lopsided or not 1 < (k - i) * (m - j) <= _LARGEST_GAP:
        if i < k or j < m:
            yield Change(range(i, k), range(j, m))
        return
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, a[i:k], b[j:m], autojunk=False).get_opcodes():
        if tag != "equal":
            yield Change(range(i + i1, i + i2), range(j + j1, j + j2))


def _to_whole_sentences(text: Text, added: range, room_before: int, room_after: int) -> int:
    """An added sentence that begins or ends like its neighbour is found some tokens off. This is the way back."""
    for step, room, edge in ((-1, room_before, -1), (1, room_after, 0)):
        for shift in range(0, step * (room + 1), step):
            start, stop = added.start + shift, added.stop + shift
            if text.starts_sentence(start) and text.starts_sentence(stop):
                return shift
            if abs(shift) == room or text.tokens[start + edge] != text.tokens[stop + edge]:
                break
    return 0
