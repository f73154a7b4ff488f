"""Runs a query's legs on one index and fuses their scores."""

from collections.abc import Callable
from typing import Literal

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.engines.base import Index, Scored
from knowledge_pipeline.model.rows import Filter, Row

Mode = Literal["hybrid", "keyword", "vector"]
_LEG_DEPTH = 50


def rank(index: Index, encoder: Callable[[], Encoder], query: str, filter: Filter, mode: Mode, k: int) -> list[Scored]:
    """`encoder` is called only if the mode needs it."""
    if mode == "keyword":
        return _ordered(index.keyword(query, filter, k))
    vector = encoder().encode_queries([query])[0]
    if mode == "vector":
        return _ordered(index.vector(vector, filter, k))
    depth = max(k, _LEG_DEPTH)
    return _ordered(_fuse(index.keyword(query, filter, depth), index.vector(vector, filter, depth)))[:k]


def _fuse(*legs: list[Scored]) -> list[Scored]:
    """The mean of min-max scores. Rank fusion would lose how far ahead a clear keyword match is."""
    rows: dict[str, Row] = {}
    scores: dict[str, float] = {}
    for leg in filter(None, legs):
        top = leg[0].score
        floor = leg[-1].score if len(leg) >= _LEG_DEPTH else min(0.0, leg[-1].score)
        for row, score in leg:
            rows[row.chunk_id] = row
            share = (score - floor) / (top - floor) if top > floor else 1.0
            scores[row.chunk_id] = scores.get(row.chunk_id, 0.0) + share / len(legs)
    return [Scored(rows[chunk_id], score) for chunk_id, score in scores.items()]


def _ordered(hits: list[Scored]) -> list[Scored]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.row.path, hit.row.ordinal))
