"""Joins entries to their stored chunks and vectors. This is all that building an index reads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.records import Chunk
from knowledge_pipeline.model.releases import Contracts, Entry
from knowledge_pipeline.model.rows import Batch, Vectors, rows_of
from knowledge_pipeline.model.spread import grouped
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.frames import from_frame

BATCH_CHARACTERS = 8_000_000


def by_size(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Groups of whole documents whose text fits comfortably in memory.

    They go by path, as they were stored. In any other order, each group would read a little of every file.
    """
    ordered = sorted(entries, key=lambda entry: (entry.source, entry.path))
    return grouped(ordered, lambda entry: entry.version.characters + 500, BATCH_CHARACTERS)


class Content:
    """The stored text and vectors of one tenant, under one set of contracts."""

    def __init__(self, store: Store, contracts: Contracts) -> None:
        self._store, self._contracts = store, contracts

    def scan_chunks(self, entries: Sequence[Entry]) -> pl.LazyFrame:
        tenant = self._contracts.tenant
        wanted = {entry.version.representation_id for entry in entries}
        parts = [self._store.chunks[tenant, source].having(wanted) for source in {entry.source for entry in entries}]
        rows = pl.concat(parts) if parts else pl.LazyFrame(schema=self._store.chunks.schema)
        return rows.filter(chunker=self._contracts.chunker)

    def chunk_counts(self, entries: Sequence[Entry]) -> dict[str, int]:
        """By representation."""
        return dict(self.scan_chunks(entries).group_by("representation_id").len().collect().rows())

    def chunks(self, entries: Sequence[Entry]) -> dict[str, list[Chunk]]:
        """By representation, in reading order."""
        found: dict[str, list[Chunk]] = defaultdict(list)
        for chunk in from_frame(Chunk, self.scan_chunks(entries).sort("ordinal").collect()):
            found[chunk.representation_id].append(chunk)
        return found

    def canonical(self, entries: Sequence[Entry]) -> dict[str, CanonicalDocument]:
        """By parse key."""
        parses = self._store.canonical[self._contracts.tenant]
        return {row.parse_key: row for row in parses.read(parses.having({e.version.parse_key for e in entries}))}

    def stored_vectors(self, input_digests: Sequence[str]) -> dict[str, bytes]:
        stored = self._store.embeddings[self._contracts.tenant, self._contracts.model.contract]
        return dict(stored.having(input_digests).select("input_digest", "vector").collect().rows())

    def vectors(self, input_digests: Sequence[str]) -> Vectors:
        model = self._contracts.model
        found = self.stored_vectors(input_digests)
        if missing := len(set(input_digests) - found.keys()):
            raise PipelineError(f"{missing} chunks have no stored vector. Run `kp sync --full` to embed them.")
        packed = b"".join(found[digest] for digest in input_digests)
        return np.frombuffer(packed, "<f4").reshape(len(input_digests), model.dimensions)

    def batches(self, entries: Iterable[Entry]) -> Iterator[Batch]:
        """The rows and vectors that an index of these entries holds. A document is never split across batches."""
        for group in by_size(entries):
            chunks = self.chunks(group)
            rows, digests = [], []
            for entry in group:
                own = chunks.get(entry.version.representation_id, [])
                rows += rows_of(entry, own, self._contracts.denied)
                digests += [chunk.input_digest for chunk in own]
            if rows:
                yield Batch(rows, self.vectors(digests))
