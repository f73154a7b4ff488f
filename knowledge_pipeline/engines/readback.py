"""Compares what an engine really holds with what the tables say that it should."""

from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from typing import Literal, NamedTuple

import numpy as np

from knowledge_pipeline.engines.base import Index
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.rows import Row, Vectors
from knowledge_pipeline.store.content import Content, by_size


class Mismatch(NamedTuple):
    aspect: Literal["content", "access", "vector"]
    path: str
    problem: str


def mismatches(index: Index, content: Content, entries: Mapping[str, Entry | None]) -> Iterator[Mismatch]:
    """Reads back these documents. One without an entry must have no rows."""
    absent = [document_id for document_id, entry in entries.items() if entry is None]
    for batch in index.read(absent) if absent else ():
        yield from (Mismatch("content", row.path, "is in the index and should not be") for row in batch.rows)
    for group in by_size(entry for entry in entries.values() if entry):
        wanted = {row.chunk_id: (row, vector) for row, vector in _pairs(content.batches(group))}
        for row, vector in _pairs(index.read([entry.document_id for entry in group])):
            if row.chunk_id not in wanted:
                yield Mismatch("content", row.path, "has a chunk that is stale or stands twice")
                continue
            expected, stored_vector = wanted.pop(row.chunk_id)
            if row.access != expected.access:
                yield Mismatch("access", row.path, "has other access in the index than it should")
            if replace(row, allow=expected.allow, deny=expected.deny) != expected:
                yield Mismatch("content", row.path, "has a chunk with other text, revision or metadata")
            if vector.shape != stored_vector.shape or not np.abs(vector - stored_vector).max() <= 1e-3:
                yield Mismatch("vector", row.path, "has a chunk with another vector than the stored one")
        yield from (Mismatch("content", row.path, "lacks a chunk") for row, _ in wanted.values())


def _pairs(batches: Iterable[tuple[list[Row], Vectors]]) -> Iterator[tuple[Row, Vectors]]:
    for rows, vectors in batches:
        yield from zip(rows, vectors, strict=True)
