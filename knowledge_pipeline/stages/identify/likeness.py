"""How alike two texts are, and what shows that they are different documents all the same."""

import re
import zlib
from collections import Counter
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knowledge_pipeline.model.parses import CanonicalDocument

type Hashes = NDArray[np.uint32]  # sorted, without repeats

_COMPARED_CHARACTERS = 200_000
_PROSE = ("paragraph", "list_item")
_ENOUGH_PROSE, _RECURRING = 15, 3
# Japanese and Chinese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")
_CODE = re.compile(r"(?<![A-Za-z0-9])([A-Za-z]{1,6})-?(\d{2,8}[A-Za-z]?)(?![A-Za-z0-9])")
_EDITION = re.compile(r"(?<![a-z])(?:v|ver|version|rev|revision)[ ._-]?\d+(?:\.\d+)*|^\d{1,2}[ ._-]+(?=[^\W\d])|\(\d\)")


class Profile(NamedTuple):
    """What is compared of one parse."""

    pairs: Hashes  # of neighbouring words
    prose: Hashes  # the same, without code and tables, which a translation leaves as they are
    vocabulary: str  # each word once, between spaces
    recurring: str
    codes: frozenset[tuple[str, str]]  # E204 is ("e", "204")
    title: str
    language: str


class Text(NamedTuple):
    path: str
    profile: Profile


def profile_of(document: CanonicalDocument) -> Profile:
    text = "\n".join(element.text for element in document.elements)[:_COMPARED_CHARACTERS]
    prose = "\n".join(element.text for element in document.elements if element.kind in _PROSE)[:_COMPARED_CHARACTERS]
    words, title = _words(text), (document.title or document.first_heading).casefold()
    counts = Counter([*words, *_words(document.title)])
    codes = {(letters.lower(), digits.lower()) for letters, digits in _CODE.findall(text)}
    return Profile(
        _pairs(words),
        _pairs(_words(prose)),
        f" {' '.join(counts)} ",
        f" {' '.join(word for word, count in counts.items() if count >= _RECURRING)} ",
        frozenset(code for code in codes if code[0] not in ("v", "rev")),
        title,
        document.language,
    )


def name_of(path: str) -> str:
    return PurePosixPath(path).stem.casefold()


def overlap(a: Hashes, b: Hashes) -> tuple[float, float]:
    """The share that they have in common (Dice's coefficient), and the share of the smaller that is in the larger."""
    common = len(np.intersect1d(a, b, assume_unique=True))
    return (2 * common / (len(a) + len(b)), common / min(len(a), len(b))) if common else (0.0, 0.0)


def agreements(old: Text, new: Text) -> set[str]:
    """Which of "name" and "title" they have in common."""
    same = {"name": name_of(old.path) == name_of(new.path), "title": (old.profile.title or None) == new.profile.title}
    return {label for label, agrees in same.items() if agrees}


def are_distinct(old: Text, new: Text) -> bool:
    """Whether what they share is a template, or the parts that a translation keeps."""
    signs = (_translated, _numbered_apart, _code_exchanged, _subject_exchanged, _subject_added)
    return any(sign(old, new) for sign in signs)


def are_numbered_apart(a: Profile, b: Profile) -> bool:
    """Whether they are two of a series, by the numbers in their titles or by their codes."""
    return any(sign(Text("", a), Text("", b)) for sign in (_numbered_apart, _code_exchanged))


def _translated(old: Text, new: Text) -> bool:
    a, b = old.profile, new.profile
    enough = min(len(a.prose), len(b.prose)) >= _ENOUGH_PROSE
    return a.language != b.language or (enough and overlap(a.prose, b.prose)[1] < 0.25)


def _numbered_apart(old: Text, new: Text) -> bool:
    """`pump-12` and `pump-13`, or the minutes of two days; not `guide-v2`, nor the `02-` that orders a chapter."""
    for labels in ((name_of(old.path), name_of(new.path)), (old.profile.title, new.profile.title)):
        a, b = ([digits.lstrip("0") for digits in re.findall(r"\d+", _EDITION.sub(" ", label))] for label in labels)
        if a and b and a != b and not (set(a) < set(b) or set(b) < set(a)):
            return True
    return False


def _code_exchanged(old: Text, new: Text) -> bool:
    """One code has given way to another of its kind. Only among many that stay, under one name, is that an edit."""
    a, b = old.profile.codes, new.profile.codes
    kinds = {kind for code in b - a for kind in _kinds(code)}
    exchanged = sum(not kinds.isdisjoint(_kinds(code)) for code in a - b)
    alike = name_of(old.path) == name_of(new.path) and old.profile.title == new.profile.title
    return exchanged > 0 and not (alike and len(a & b) > 4 * exchanged)


def _kinds(code: tuple[str, str]) -> tuple[object, ...]:
    return code[0], (len(code[0]), len(code[1]))


def _subject_exchanged(old: Text, new: Text) -> bool:
    """Each is named after something that its own text speaks of and the other's does not: Seoul here, Busan there."""

    def has_own_subject(text: Text, other: Text) -> bool:
        spoken, known = text.profile.vocabulary, other.profile.vocabulary
        return any(_occurs(word, spoken) and not _occurs(word, known) for word in _naming(text) - _naming(other))

    return has_own_subject(old, new) and has_own_subject(new, old)


def _subject_added(old: Text, new: Text) -> bool:
    """Under another name and title, one keeps speaking of something that the other never does: `trim` and `trimEnd`."""
    return not agreements(old, new) and any(
        f" {word} " in text.profile.recurring and not _occurs(word, other.profile.vocabulary, whole=word.isascii())
        for text, other in ((old, new), (new, old))
        for word in _naming(text) - _naming(other)
    )


def _occurs(word: str, words: str, whole: bool = False) -> bool:
    """As part of a word too, since Korean joins particles to a noun and English has plurals."""
    return (f" {word} " if whole or (word.isascii() and len(word) < 4) else word) in words


def _naming(text: Text) -> set[str]:
    """The words of its path and its title."""
    return set(_words(_EDITION.sub(" ", f"{text.path.rpartition('.')[0]} {text.profile.title}".casefold())))


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _pairs(words: list[str]) -> Hashes:
    hashes = np.fromiter((zlib.crc32(word.encode()) for word in words), np.uint32, len(words))
    return np.unique(hashes[:-1] * np.uint32(0x9E3779B1) + hashes[1:])
