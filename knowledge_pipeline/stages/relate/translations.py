"""Proposes that two texts in different languages say the same, from their stored vectors. It embeds nothing."""

import hashlib
from collections.abc import Iterable, Iterator, Set
from functools import cache, partial

import numpy as np
import polars as pl

from knowledge_pipeline.model.relations import Evidence, Match, Signature
from knowledge_pipeline.model.releases import Contracts
from knowledge_pipeline.model.rows import Vectors
from knowledge_pipeline.similarity.lookup import Signatures
from knowledge_pipeline.stages.relate.differences import between_languages
from knowledge_pipeline.stages.relate.documents import Documents
from knowledge_pipeline.stages.relate.signing import signed
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.table import among

SIMILAR = 0.84  # a cosine; under the default model, unrelated texts have about 0.76
_BANDS, _BAND_BITS = 128, 24
_FEW = 2048  # up to here one product with all of a language's vectors is cheaper than the keys, and misses nothing
CROWD, _SHORTLIST = 256, 256


def proposals(documents: Documents, contracts: Contracts, digests: Set[str]) -> Iterator[Match]:
    """Pairs of which each is the other's nearest in another language. In one language it does no work."""
    listing = documents.listing.filter(pl.col("language") != "")
    if listing["language"].n_unique() < 2:
        return
    method = f"vectors-2/{contracts.embedded}"
    rows, newly_signed = signed(documents, method, partial(_signatures, documents, contracts, method))
    sides = {
        language: Signatures(rows.filter(among("text_digest", texts["text_digest"])), CROWD)
        for (language,), texts in listing.group_by("language")
    }
    found: dict[tuple[str, str], float] = {}
    for own, other in ((own, other) for own in sides.values() for other in sides.values() if own is not other):
        forth = nearest((digest for digest in {*digests, *newly_signed} if digest in own), own, other)
        back = nearest({b for b, _ in forth.values()}, other, own)
        found |= {(min(a, b), max(a, b)): cosine for a, (b, cosine) in forth.items() if back.get(b, "-")[0] == a}
    with documents.at_hand(digest for pair in found for digest in pair) as text_of:
        for (a, b), cosine in sorted(found.items()):
            if all(texts := (text_of(a), text_of(b))):
                yield Match(a, b, "semantic", Evidence(cosine=cosine, in_text=between_languages(*texts)))


def nearest(digests: Iterable[str], own: Signatures, other: Signatures) -> dict[str, tuple[str, float]]:
    """For each of its own texts, the nearest of the other side with their cosine, if it is near enough."""
    if not ((asking := list(digests)) and other.digests):
        return {}
    if len(other.digests) <= _FEW:
        vectors = _vectors(other, other.digests)
        candidates: Iterable[tuple[str, list[str], Vectors]] = ((digest, other.digests, vectors) for digest in asking)
    else:
        shortlists = ((d, [n.digest for n in found[:_SHORTLIST]]) for d, found in other.neighbours(asking, own))
        candidates = ((digest, names, _vectors(other, names)) for digest, names in shortlists if names)
    best = {}
    for digest, names, vectors in candidates:
        cosines = vectors @ _vectors(own, [digest])[0]
        if cosines.max() >= SIMILAR:
            best[digest] = names[cosines.argmax()], round(min(float(cosines.max()), 1.0), 3)
    return best


def _vectors(signatures: Signatures, digests: list[str]) -> Vectors:
    packed = b"".join(map(signatures.sketch, digests))
    return np.frombuffer(packed, "<f2").astype(np.float32).reshape(len(digests), -1)


def sign(digest: str, method: str, mean: Vectors) -> Signature:
    """Each key tells on which sides of some fixed planes the vector lies."""
    vector = (mean / (np.linalg.norm(mean) or 1)).astype(np.float32)
    sides = (_planes(len(vector)) @ vector > 0).reshape(_BANDS, _BAND_BITS) @ (1 << np.arange(_BAND_BITS))
    keys = (sides << 7 | np.arange(_BANDS)).astype("<u4")
    return Signature(text_digest=digest, method=method, keys=keys.tobytes(), sketch=vector.astype("<f2").tobytes())


@cache
def _planes(dimensions: int) -> Vectors:
    # NumPy does not promise the same random numbers in every release, and these are a storage format.
    bits = np.frombuffer(hashlib.shake_128(b"planes").digest(_BANDS * _BAND_BITS * dimensions // 8), np.uint8)
    return (np.unpackbits(bits).astype(np.float32) - np.float32(0.5)).reshape(-1, dimensions)


def _signatures(documents: Documents, contracts: Contracts, method: str, digests: set[str]) -> Iterator[Signature]:
    """A text's vector is the mean of its chunks'."""
    store, dimensions = documents.run.store, contracts.model.dimensions
    content, embeddings = Content(store, contracts), store.embeddings[contracts.tenant, contracts.model.contract]
    for group in by_size(documents.entries(digests)):
        texts = {entry.version.representation_id: entry.version.text_digest for entry in group}
        chunks = content.scan_chunks(group).select("representation_id", "input_digest", "tokens").collect()
        stored = embeddings.having(chunks["input_digest"])
        chunks = chunks.join(stored.select("input_digest", "vector").collect(), "input_digest", "left")
        for (representation,), own in chunks.group_by("representation_id"):
            if own["vector"].has_nulls():
                continue  # not embedded yet
            mean = own["tokens"].to_numpy() @ np.frombuffer(b"".join(own["vector"]), "<f4").reshape(-1, dimensions)
            yield sign(texts[str(representation)], method, mean)
