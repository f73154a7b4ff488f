"""Near copies and excerpts: signatures name a few candidates, and the texts themselves decide."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set

import numpy as np

from knowledge_pipeline.model.relations import Match, Signature
from knowledge_pipeline.model.spread import Spread, grouped
from knowledge_pipeline.similarity import shingles
from knowledge_pipeline.similarity.lookup import Neighbour, Signatures
from knowledge_pipeline.similarity.shingles import BANDS, Hashes
from knowledge_pipeline.stages.relate.comparison import CONTAINED, NEAR, PART_AT_MOST, Pairs, count_shared
from knowledge_pipeline.stages.relate.documents import Documents
from knowledge_pipeline.stages.relate.signing import signed

_ESTIMATE_MARGIN = 0.2  # how far below its threshold a signature's estimate may lie
_CONSIDERED, _COMPARED = 12, 4  # candidates for one text, besides its own excerpts
_CROWD = 24
_AT_ONCE = 4_000_000  # characters of the texts that one text is compared with


class Overlaps:
    def __init__(self, documents: Documents, spread: Spread) -> None:
        self._documents, self._spread = documents, spread
        self._seen: set[frozenset[str]] = set()
        self._signatures = Signatures(signed(documents, shingles.METHOD, self._sign)[0], _CROWD)

    def of(self, digests: Set[str]) -> Iterator[Match]:
        neighbours = self._signatures.neighbours(digest for digest in sorted(digests) if digest in self._signatures)
        pairs = {frozenset((a, b)) for a, found in neighbours for b in self._candidates(a, found)} - self._seen
        self._seen |= pairs
        shorter = defaultdict(list)  # by the longer text, so that a manual is read once for all of its excerpts
        for pair in pairs:
            short, long = sorted(pair, key=lambda digest: (len(self._anchors(digest)), digest))
            shorter[long].append(short)
        with self._documents.at_hand({digest for pair in pairs for digest in pair}) as text_of:
            for matches in self._spread(Pairs.matches, self._to_compare(shorter, text_of), Pairs.characters):
                yield from matches

    def _to_compare(self, shorter: Mapping[str, list[str]], text_of: Callable[[str], str]) -> Iterator[Pairs]:
        for digest in sorted(shorter):
            if text := text_of(digest):
                others = ((other, theirs) for other in sorted(shorter[digest]) if (theirs := text_of(other)))
                for group in grouped(others, lambda other: len(other[1]), _AT_ONCE):
                    self._documents.run.work["compared"] += len(group)
                    yield Pairs(digest, text, dict(group))

    def _sign(self, digests: set[str]) -> Iterator[Signature]:
        return self._spread(shingles.sign, self._documents.read(digests), lambda named: len(named[1]))

    def _candidates(self, digest: str, neighbours: list[Neighbour]) -> list[str]:
        own = self._anchors(digest)
        peers: list[str] = []
        parts: list[str] = []
        for rank, (other, shared) in enumerate(neighbours):
            if rank >= _CONSIDERED and shared < 2:
                continue
            theirs = self._anchors(other)
            is_part = len(theirs) <= PART_AT_MOST * len(own)
            if rank >= _CONSIDERED and not (is_part and 2 * shared >= len(theirs)):
                continue
            if count_shared(own, theirs) >= (CONTAINED - 1.5 * _ESTIMATE_MARGIN) * max(min(len(own), len(theirs)), 1):
                (parts if is_part else peers).append(other)
            elif np.mean(self._minhash(digest) == self._minhash(other)) >= NEAR - _ESTIMATE_MARGIN:
                peers.append(other)
        return peers[:_COMPARED] + parts

    def _anchors(self, digest: str) -> Hashes:
        return self._signatures.keys(digest)[BANDS:]

    def _minhash(self, digest: str) -> Hashes:
        return np.frombuffer(self._signatures.sketch(digest), "<u4")
