"""Byte-pair encoding from a memory-mapped table, for a little text.

The library's tokenizer is faster once it is loaded, but loading 180,000 tokens holds the interpreter for over half a
second. This one starts at once and reads only the entries that a text needs. It gives the same ids, or none.
"""

import json
from bisect import bisect_left
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

_RULES, _ENTRIES = "vocabulary.json", "vocabulary.npy"
_LONGEST_WORD = 300  # merging takes the square of it
_ABSENT = 2**32


class _Rules(Struct, frozen=True):
    splitter: str  # the tokenizer without its vocabulary
    added: list[str]  # tokens that are cut out of a text before it is split
    opening: list[int]
    closing: list[int]
    whole_words: bool  # a word that is in the vocabulary is not merged up from its bytes


def _key(entry: str) -> int:
    """An entry is a token, or two with a space between them: the byte alphabet has no space."""
    return int.from_bytes(blake2b(entry.encode(), digest_size=8).digest())


def write_vocabulary(tokenizer: Any, folder: Path, samples: list[str]) -> None:
    """Writes nothing unless it is a plain byte-level BPE, and the table agrees with it on the samples."""
    described = json.loads(tokenizer.to_str())
    model, marked = described["model"], tokenizer.encode("a")
    unusual = described["normalizer"] or any(
        map(model.get, ("dropout", "continuing_subword_prefix", "end_of_word_suffix"))
    )
    if model["type"] != "BPE" or unusual or '"ByteLevel"' not in json.dumps(described["pre_tokenizer"]):
        return
    entries = {_key(token): number for token, number in model["vocab"].items()}
    entries |= {_key(" ".join(pair)): rank for rank, pair in enumerate(model["merges"])}
    if len(entries) < len(model["vocab"]) + len(model["merges"]):
        return
    np.save(folder / _ENTRIES, np.array(sorted(entries.items()), np.uint64).T.copy())
    start = marked.special_tokens_mask.index(0)
    rules = _Rules(
        json.dumps(described | {"added_tokens": [], "model": model | {"vocab": {}, "merges": [], "unk_token": None}}),
        [token["content"] for token in described["added_tokens"]],
        marked.ids[:start],
        marked.ids[start + 1 :],
        bool(model.get("ignore_merges")),
    )
    ours = Vocabulary(folder, rules)
    if all(ours.ids(text) in (None, tokenizer.encode(text).ids) for text in samples):
        (folder / _RULES).write_bytes(msgspec.json.encode(rules))


def open_vocabulary(folder: Path) -> Vocabulary | None:
    try:
        return Vocabulary(folder, msgspec.json.decode((folder / _RULES).read_bytes(), type=_Rules))
    except FileNotFoundError:
        return None


class Vocabulary:
    def __init__(self, folder: Path, rules: _Rules) -> None:
        from tokenizers import Tokenizer

        self._rules, self._splitter = rules, Tokenizer.from_str(rules.splitter).pre_tokenizer
        self._keys, self._values = (row.data for row in np.load(folder / _ENTRIES, mmap_mode="r"))
        self._word = lru_cache(maxsize=20_000)(self._merged)

    def ids(self, text: str, *, special: bool = True) -> list[int] | None:
        """None for the rare text that needs the library's tokenizer."""
        words = [word for word, _ in self._splitter.pre_tokenize_str(text)]
        if max(map(len, words), default=0) > _LONGEST_WORD or any(token in text for token in self._rules.added):
            return None
        ids = [number for word in words for number in self._word(word)]
        if _ABSENT in ids:
            return None
        return [*self._rules.opening, *ids, *self._rules.closing] if special else ids

    def _find(self, entry: str) -> int:
        at = bisect_left(self._keys, key := _key(entry))
        return int(self._values[at]) if at < len(self._keys) and self._keys[at] == key else _ABSENT

    def _merged(self, word: str) -> list[int]:
        if self._rules.whole_words and (number := self._find(word)) != _ABSENT:
            return [number]
        parts = list(word)
        ranks = [self._find(f"{left} {right}") for left, right in pairwise(parts)]
        while (best := min(ranks, default=_ABSENT)) != _ABSENT:
            at = ranks.index(best)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
            del ranks[at]
            for beside in range(max(0, at - 1), min(at + 1, len(ranks))):
                ranks[beside] = self._find(f"{parts[beside]} {parts[beside + 1]}")
        return [self._find(part) for part in parts]
