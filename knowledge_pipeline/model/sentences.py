"""Recognizes a purged text that returns a little changed, and keeps none of its words."""

import hashlib
import re
from itertools import batched

# By lines, which survives a line more; and by punctuation alone, which survives other wrapping.
_BREAKS = (re.compile(r"[.!?。]\s|\n"), re.compile(r"[.!?。]\s|\n\n"))
_WORD = re.compile(r"\w+")
_BYTES = 3  # of each sentence: millions of other sentences have the same


def sentence_marks(text: str) -> bytes:
    """Each mark is one byte for the way of cutting, and then the start of a sentence's digest."""
    marks = set()
    for way, cut in enumerate(_BREAKS):
        sentences = (" ".join(_WORD.findall(sentence)) for sentence in cut.split(text))
        marks |= {bytes([way]) + hashlib.sha256(words.encode()).digest()[:_BYTES] for words in sentences if words}
    return b"".join(sorted(marks))


def mark_sets(marks: bytes) -> list[frozenset[bytes]]:
    """One for each way of cutting."""
    each = list(map(bytes, batched(marks, 1 + _BYTES, strict=True)))
    return [frozenset(mark for mark in each if mark[0] == way) for way in range(len(_BREAKS))]
