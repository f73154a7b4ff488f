"""Near copies and excerpts: signatures name a few candidates, and the texts themselves decide."""

from collections.abc import Iterator, Set

import numpy as np

from knowledge_pipeline.model.relations import Evidence, Signature
from knowledge_pipeline.stages.relate import shingles
from knowledge_pipeline.stages.relate.differences import between_part_and_whole, between_versions
from knowledge_pipeline.stages.relate.documents import Documents
from knowledge_pipeline.stages.relate.lookup import Neighbour, Signatures
from knowledge_pipeline.stages.relate.policy import Match
from knowledge_pipeline.stages.relate.shingles import BANDS, Hashes, Text
from knowledge_pipeline.stages.relate.signing import signed

NEAR, CONTAINED = 0.6, 0.8
_PART_AT_MOST = 0.7  # of the whole's length; a longer one is a version of it
_SHORTEST_PART = 20  # shingles
_ESTIMATE_MARGIN = 0.2  # how far below its threshold a signature's estimate may lie
_CONSIDERED, _COMPARED = 12, 4  # candidates for one text, besides its own excerpts
_CROWD = 24
_ANCHORS_IN_MEMORY = 100_000  # about 4 MB of text


class Overlaps:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._texts: dict[str, Text] = {}
        self._seen: set[frozenset[str]] = set()
        self._signatures = Signatures(signed(documents, shingles.METHOD, self._sign)[0], _CROWD)

    def of(self, digests: Set[str]) -> Iterator[Match]:
        neighbours = self._signatures.neighbours(digest for digest in sorted(digests) if digest in self._signatures)
        pairs = {frozenset((a, b)) for a, found in neighbours for b in self._candidates(a, found)} - self._seen
        self._seen |= pairs
        for batch in self._batches(sorted(map(sorted, pairs))):
            needed = {digest for pair in batch for digest in pair}
            texts = {digest: text for digest, text in self._texts.items() if digest in needed}
            self._texts = texts = texts | {d: Text(text) for d, text in self._documents.read(needed - texts.keys())}
            for a, b in batch:
                if a in texts and b in texts:
                    self._documents.run.work["compared"] += 1
                    if match := compare(a, texts[a], b, texts[b]):
                        yield match

    def _batches(self, pairs: list[list[str]]) -> Iterator[list[list[str]]]:
        start, size = 0, 0
        for end, pair in enumerate(pairs, 1):
            size += sum(len(self._anchors(digest)) for digest in pair)
            if size >= _ANCHORS_IN_MEMORY or end == len(pairs):
                yield pairs[start:end]
                start, size = end, 0

    def _sign(self, digests: set[str]) -> Iterator[Signature]:
        for digest, content in self._documents.read(digests):
            text = Text(content)
            if len(digests) <= _CONSIDERED:
                self._texts[digest] = text
            yield shingles.sign(digest, text)

    def _candidates(self, digest: str, neighbours: list[Neighbour]) -> list[str]:
        own = self._anchors(digest)
        peers: list[str] = []
        parts: list[str] = []
        for rank, (other, shared) in enumerate(neighbours):
            if rank >= _CONSIDERED and shared < 2:
                continue
            theirs = self._anchors(other)
            is_part = len(theirs) <= _PART_AT_MOST * len(own)
            if rank >= _CONSIDERED and not (is_part and 2 * shared >= len(theirs)):
                continue
            if _shared(own, theirs) >= (CONTAINED - 1.5 * _ESTIMATE_MARGIN) * max(min(len(own), len(theirs)), 1):
                (parts if is_part else peers).append(other)
            elif np.mean(self._minhash(digest) == self._minhash(other)) >= NEAR - _ESTIMATE_MARGIN:
                peers.append(other)
        return peers[:_COMPARED] + parts

    def _anchors(self, digest: str) -> Hashes:
        return self._signatures.keys(digest)[BANDS:]

    def _minhash(self, digest: str) -> Hashes:
        return np.frombuffer(self._signatures.sketch(digest), "<u4")


def compare(a: str, text_a: Text, b: str, text_b: Text) -> Match | None:
    if len(text_a.distinct) > len(text_b.distinct):
        return compare(b, text_b, a, text_a)
    short, long = len(text_a.distinct), len(text_b.distinct)
    if not (shared := _shared(text_a.distinct, text_b.distinct)):
        return None
    resemblance, containment = round(shared / (short + long - shared), 3), round(shared / short, 3)
    if containment >= CONTAINED and _SHORTEST_PART <= short <= _PART_AT_MOST * long:
        in_text = between_part_and_whole(text_a, text_b)
        return Match(a, b, "contained", Evidence(resemblance=resemblance, containment=containment, in_text=in_text))
    if resemblance >= NEAR:
        in_text = between_versions(text_a, text_b)
        return Match(a, b, "near", Evidence(resemblance=resemblance, containment=containment, in_text=in_text))
    return None


def _shared(a: Hashes, b: Hashes) -> int:
    """Both are sorted, and neither repeats a value."""
    short, long = (a, b) if len(a) <= len(b) else (b, a)
    return int(np.count_nonzero(long.take(long.searchsorted(short), mode="clip") == short))
