"""Finds the texts that share keys with a text. The work for one text has a bound, however many are like it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from knowledge_pipeline.similarity.shingles import Hashes

_SIEVE = np.uint32((1 << 20) - 1)
_SIEVED_AT_ONCE = 512  # texts; their keys fit in the processor's cache


class Neighbour(NamedTuple):
    digest: str
    shared: int  # keys, at the least


type Neighbours = tuple[str, list[Neighbour]]


class Signatures:
    """The signatures of one method. A key that more than `crowd` texts hold is boilerplate, and leads to only two."""

    def __init__(self, rows: pl.DataFrame, crowd: int) -> None:
        self._crowd = crowd
        rows = rows.unique("text_digest").sort("text_digest")
        self.digests: list[str] = rows["text_digest"].to_list()
        self._keys: list[bytes] = rows["keys"].to_list()
        self._sketches = rows["sketch"]
        self._position = dict(zip(self.digests, range(len(rows)), strict=True))

    def __contains__(self, digest: str) -> bool:
        return digest in self._position

    def keys(self, digest: str) -> Hashes:
        return np.frombuffer(self._keys[self._position[digest]], "<u4")

    def sketch(self, digest: str) -> bytes:
        return bytes(self._sketches[self._position[digest]])

    def neighbours(self, digests: Iterable[str], asking: Signatures | None = None) -> Iterator[Neighbours]:
        """For each text, those here that share keys with it, rare keys counting most. `asking` holds its signature."""
        asked = {digest: (asking or self).keys(digest) for digest in digests}
        if not (asked and self._keys):
            return
        keys, holders = self._postings(np.concatenate(list(asked.values())))
        postings = keys.astype(np.uint64) << np.uint64(32) | holders
        postings.sort()
        for digest, own in asked.items():
            yield digest, self._ranked(digest, own, postings)

    def _postings(self, wanted: Hashes) -> tuple[Hashes, Hashes]:
        """Only what passes a sieve of the wanted keys is sorted, so a small change sorts next to nothing."""
        sieve = np.zeros(int(_SIEVE) + 1, np.bool_)
        sieve[wanted & _SIEVE] = True
        passed, holders = [], []
        for first in range(0, len(self._keys), _SIEVED_AT_ONCE):
            block = self._keys[first : first + _SIEVED_AT_ONCE]
            keys = np.frombuffer(b"".join(block), "<u4")
            passed.append(keys[at := np.flatnonzero(sieve.take(keys & _SIEVE))])
            ends = np.cumsum(np.fromiter(map(len, block), np.int64, len(block)) // 4)
            holders.append((first + np.searchsorted(ends, at, "right")).astype(np.uint32))
        return np.concatenate(passed), np.concatenate(holders)

    def _ranked(self, digest: str, keys: Hashes, postings: np.typing.NDArray[np.uint64]) -> list[Neighbour]:
        own = self._position.get(digest, int(digest[:8], 16) % len(self.digests))
        base = keys.astype(np.uint64) << np.uint64(32)
        starts = np.searchsorted(postings, base)
        sizes = np.searchsorted(postings, base | np.uint64(0xFFFFFFFF), "right") - starts
        crowded = sizes > self._crowd
        # In a crowd each text takes those that stand next after it, which links the crowd without making a hub.
        first = np.where(crowded, np.searchsorted(postings, base | np.uint64(own), "right") - starts, 0)
        taken = np.where(crowded, 2, sizes)
        key = np.repeat(np.arange(len(keys)), taken)
        step = np.arange(len(key)) - np.repeat(np.cumsum(taken) - taken, taken)
        holders = postings[starts[key] + (first[key] + step) % sizes[key]].astype(np.uint32)
        found, which, shared = np.unique(holders, return_inverse=True, return_counts=True)
        order = np.argsort(-np.bincount(which, 1 / sizes[key]), kind="stable")
        ranked = zip(found[order].tolist(), shared[order].tolist(), strict=True)
        return [Neighbour(self.digests[at], count) for at, count in ranked if self.digests[at] != digest]
