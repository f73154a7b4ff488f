"""Proposes that two texts in different languages say the same, from their stored vectors. It embeds nothing."""

import hashlib
from collections.abc import Iterable, Iterator, Set
from functools import partial

import numpy as np
import polars as pl

from knowledge_pipeline.model.relations import Evidence, Signature
from knowledge_pipeline.model.releases import Contracts
from knowledge_pipeline.model.rows import Vectors
from knowledge_pipeline.stages.relate.differences import between_languages
from knowledge_pipeline.stages.relate.documents import Documents
from knowledge_pipeline.stages.relate.lookup import Signatures
from knowledge_pipeline.stages.relate.policy import Match
from knowledge_pipeline.stages.relate.signing import signed
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.table import among

SIMILAR = 0.9  # a cosine, chosen for the default model
_BANDS, _BAND_BITS = 128, 16
_CONSIDERED = 24


def proposals(documents: Documents, contracts: Contracts, digests: Set[str]) -> Iterator[Match]:
    """Pairs of which each is the other's nearest in another language. In one language it does no work."""
    listing = documents.listing.filter(pl.col("language") != "")
    if listing["language"].n_unique() < 2:
        return
    method = f"vectors-1/{contracts.embedded}"
    rows, newly_signed = signed(documents, method, partial(_sign, documents, contracts, method))
    sides = {
        language: Signatures(rows.filter(among("text_digest", texts["text_digest"])))
        for (language,), texts in listing.group_by("language")
    }
    found: dict[tuple[str, str], float] = {}
    for own, other in ((own, other) for own in sides.values() for other in sides.values() if own is not other):
        forth = _nearest((digest for digest in {*digests, *newly_signed} if digest in own), own, other)
        back = _nearest({b for b, _ in forth.values()}, other, own)
        found |= {(min(a, b), max(a, b)): cosine for a, (b, cosine) in forth.items() if back.get(b, "-")[0] == a}
    texts = dict(documents.read(digest for pair in found for digest in pair))
    for (a, b), cosine in sorted(found.items()):
        if a in texts and b in texts:
            yield Match(a, b, "semantic", Evidence(cosine=cosine, in_text=between_languages(texts[a], texts[b])))


def _nearest(digests: Iterable[str], own: Signatures, other: Signatures) -> dict[str, tuple[str, float]]:
    nearest = {}
    for digest, neighbours in other.neighbours(digests, own).items():
        if names := [neighbour.digest for neighbour in neighbours[:_CONSIDERED]]:
            cosines = np.stack([_vector(other, name) for name in names]) @ _vector(own, digest)
            if cosines.max() >= SIMILAR:
                nearest[digest] = names[cosines.argmax()], round(min(float(cosines.max()), 1.0), 3)
    return nearest


def _vector(signatures: Signatures, digest: str) -> Vectors:
    return np.frombuffer(signatures.sketch(digest), "<f2").astype(np.float32)


def _sign(documents: Documents, contracts: Contracts, method: str, digests: set[str]) -> Iterator[Signature]:
    """A text's vector is the mean of its chunks'. Each key tells on which sides of some fixed planes it lies."""
    store, dimensions = documents.run.store, contracts.model.dimensions
    content, embeddings = Content(store, contracts), store.embeddings[contracts.tenant, contracts.model.contract]
    # NumPy does not promise the same random numbers in every release, and these are a storage format.
    bits = np.frombuffer(hashlib.shake_128(b"planes").digest(_BANDS * _BAND_BITS * dimensions // 8), np.uint8)
    planes = (np.unpackbits(bits).astype(np.float32) - 0.5).reshape(-1, dimensions)
    for group in by_size(documents.entries(digests)):
        texts = {entry.version.representation_id: entry.version.text_digest for entry in group}
        chunks = content.scan_chunks(group).select("representation_id", "input_digest", "tokens").collect()
        stored = embeddings.scan().filter(among("input_digest", chunks["input_digest"]))
        chunks = chunks.join(stored.select("input_digest", "vector").collect(), "input_digest", "left")
        for (representation,), own in chunks.group_by("representation_id"):
            if own["vector"].has_nulls():
                continue  # not embedded yet
            mean = own["tokens"].to_numpy() @ np.frombuffer(b"".join(own["vector"]), "<f4").reshape(-1, dimensions)
            vector = (mean / (np.linalg.norm(mean) or 1)).astype(np.float32)
            sides = np.packbits(planes @ vector > 0).view("<u2")
            keys = (np.arange(_BANDS) << _BAND_BITS | sides).astype("<u4").tobytes()
            sketch = vector.astype("<f2").tobytes()
            yield Signature(text_digest=texts[str(representation)], method=method, keys=keys, sketch=sketch)
