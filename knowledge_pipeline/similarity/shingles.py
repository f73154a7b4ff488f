"""Text to tokens, shingles and the signature by which similar texts find each other."""

import re
import sys
import zlib
from functools import cache, cached_property
from importlib import import_module, util
from typing import Any

import numpy as np
import numpy.typing as npt

from knowledge_pipeline.model.relations import Signature

type Hashes = npt.NDArray[np.uint32]

METHOD = "shingles-3"  # raise it, and `policy.DETECTOR`, when tokens, shingles or keys change
BANDS, _BAND_ROWS = 24, 3  # texts with a resemblance of 0.6 share a band 997 times in 1,000
_WORDS, _SYLLABLES = 3, 5
_ANCHOR_WINDOW = 12
_MINHASH_BATCH = 8192

# Korean is read by syllable, because its spacing varies from writer to writer and its endings change whole words.
_SYLLABLE = "가-힣\u3040-\u30ff\u4e00-\u9fff"
_LETTER = f"[^\\W{_SYLLABLE}]"
# Case, signs and the marks inside a token stay: AB-01 is not AB01, 0.10 is not 010, and -5 is not 5.
_WORD = f"(?:(?<!\\w)[-−+.](?=\\d))?{_LETTER}+(?:(?:[-./:'’]|,(?=\\d)){_LETTER}+)*"
_SIGN = r"!=|[<>=+%$]|(?<=\w)#|(?<=\d )[-*/](?= \d)|[^\w\s\x00-\x7f«·»\u2010-\u2027\u3000-\u303f]"
_TOKEN = re.compile(f"{_WORD}|[{_SYLLABLE}]|{_SIGN}")
_SENTENCE_END = re.compile(r"[.!?。]\W{0,3}\s|\n")


class Text:
    """One document's text. Each view of it is worked out when it is first needed."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def tokens(self) -> list[str]:
        return _TOKEN.findall(self.text)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return [found.span() for found in _TOKEN.finditer(self.text)]

    @cached_property
    def shingles(self) -> Hashes:
        """For each token but the last few, a hash of the three words, or the five syllables, that begin with it."""
        count = len(self.tokens)
        hashes = np.zeros(count + _SYLLABLES, np.uint32)
        hashes[:count] = np.fromiter(map(zlib.crc32, map(str.encode, self.tokens)), np.uint32, count)
        runs = [hashes[at : at + count] for at in range(_SYLLABLES)]
        first = np.array(self.tokens, "U1")
        is_syllable = (first >= "\u3040") & (first <= "힣")
        overruns = np.count_nonzero(np.arange(count) + np.where(is_syllable, _SYLLABLES, _WORDS) > count)
        return np.where(is_syllable, combine(runs), combine(runs[:_WORDS]))[: max(count - overruns, 1)]

    @cached_property
    def distinct(self) -> Hashes:
        return distinct(self.shingles)

    def starts_sentence(self, token: int) -> bool:
        if not 0 < token < len(self.tokens):
            return True
        return bool(_SENTENCE_END.search(self.text, self.spans[token - 1][1], self.spans[token][0]))


def distinct(hashes: Hashes) -> Hashes:
    """Sorted. Several times faster than `np.unique`."""
    ordered = np.sort(hashes)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def combine(columns: list[Hashes]) -> Hashes:
    """One hash for each position, which depends on the order of the columns."""
    mixed = np.zeros_like(columns[0])
    for column in columns:
        mixed = (mixed ^ column) * np.uint32(0x9E3779B1)
        mixed ^= mixed >> np.uint32(15)
    return mixed


def sign(named: tuple[str, str]) -> Signature:
    """The keys are the MinHash bands, which near copies share, and then the anchors, which an excerpt shares."""
    digest, text = named[0], Text(named[1])
    minhash = _blank_minhash().copy()
    for start in range(0, len(text.distinct), _MINHASH_BATCH):
        minhash.update_batch(text.distinct[start : start + _MINHASH_BATCH].tolist())
    values = minhash.hashvalues.astype("<u4")
    bands = combine([np.arange(BANDS, dtype=np.uint32), *values.reshape(_BAND_ROWS, BANDS)])
    keys = np.concatenate([bands, _anchors(text.shingles)]).astype("<u4")
    return Signature(text_digest=digest, method=METHOD, keys=keys.tobytes(), sketch=values.tobytes())


def _anchors(shingles: Hashes) -> Hashes:
    """The least shingle of every window. A passage keeps these, whatever is written around it."""
    windows = max(len(shingles) - _ANCHOR_WINDOW + 1, 1)
    least = shingles[:windows]
    for at in range(1, min(_ANCHOR_WINDOW, len(shingles))):
        least = np.minimum(least, shingles[at : at + windows])
    return distinct(least)


@cache
def _blank_minhash() -> Any:
    return _minhash_module().MinHash(BANDS * _BAND_ROWS, seed=1, hashfunc=int, scheme="affine32")


def _minhash_module() -> Any:
    """The package's `__init__` imports SciPy, which takes longer than a small sync, and MinHash needs none of it.

    So the package stands in `sys.modules` unexecuted for the length of one import, and is then taken out again.
    """
    if "datasketch" in sys.modules or not (spec := util.find_spec("datasketch")):
        return import_module("datasketch.minhash")
    sys.modules["datasketch"] = util.module_from_spec(spec)
    try:
        return import_module("datasketch.minhash")
    finally:
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == "datasketch"]:
            del sys.modules[name]
