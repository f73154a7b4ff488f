"""Filters and vector search over all segments of a generation at once. A position counts rows across them."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import simsimd

from knowledge_pipeline.engines.embedded.filters import Mask, is_bulky
from knowledge_pipeline.engines.embedded.segments import Numbers, Segment, quantize
from knowledge_pipeline.model.recent import with_recent
from knowledge_pipeline.model.rows import Filter, Period, Row, Terms, Vectors

_EXACT_ROWS = 2000  # up to so many are simply all compared
_MASKS, _BULKY_MASKS = 32, 4


class Scan:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = segments
        self._bounds: list[int] = np.cumsum([0, *(len(segment.numbers) for segment in segments)]).tolist()

        # These do not refer to `self`, so that a generation's files are let go as soon as its last reader is.
        def matching(terms: Terms) -> Mask:
            return np.concatenate([one.matching(terms) for one in segments])

        self._terms, self._bulky_terms = lru_cache(_MASKS)(matching), lru_cache(_BULKY_MASKS)(matching)
        self._seconds = lru_cache(lambda field: np.concatenate([one.seconds(field) for one in segments]))
        self._earliest: dict[str, float] = {}
        self._passing: dict[Filter, Mask] = {}

    @cached_property
    def _numbers(self) -> Numbers:
        return np.concatenate([segment.numbers for segment in self._segments])

    @cached_property
    def _live(self) -> Mask:
        return np.concatenate([segment.live for segment in self._segments])

    @cached_property
    def _scales(self) -> Vectors:
        return np.concatenate([segment.scales for segment in self._segments])

    def positions(self, numbers: Sequence[int]) -> Numbers:
        return self._numbers.searchsorted(numbers) if len(numbers) else np.empty(0, np.int64)

    def rows(self, positions: Numbers) -> list[Row]:
        return [segment.row(at) for segment, at in self._locate(positions)]

    def vectors(self, positions: Numbers) -> Vectors:
        return np.array([segment.vectors[at] for segment, at in self._locate(positions)], np.float32)

    def passing(self, filter: Filter) -> Mask:
        """Callers share the mask, so it cannot be written to."""
        if not self._segments:
            return np.empty(0, np.bool_)
        # Each search brings a new moment for expiry. While nothing has expired, one caller's filters are all the same.
        filter = Filter(filter.must, tuple(clause for clause in filter.must_not if not self._is_early(clause)))
        if (mask := (known := self._passing).get(filter)) is None:
            mask = self._live.copy()
            for clause in filter.must:
                mask &= self._matching(clause, mask)
            for clause in filter.must_not:
                mask &= ~self._matching(clause, mask)
            mask.flags.writeable = False
            if not any(map(is_bulky, filter.must + filter.must_not)):
                self._passing = with_recent(known, filter, mask, _MASKS)
        return mask

    def _is_early(self, clause: Terms | Period) -> bool:
        """Whether it is a period that ends before any row's time."""
        if isinstance(clause, Terms) or not clause.end:
            return False
        if clause.field not in self._earliest:
            self._earliest[clause.field] = float(np.fmin.reduce(self._seconds(clause.field), initial=np.inf))
        return clause.end.timestamp() <= self._earliest[clause.field]

    def nearest(self, query: Vectors, filter: Filter, k: int) -> tuple[Numbers, Vectors]:
        """The positions and cosines of the best `k`, in order.

        A scan takes as long as reading its memory. So it reads the bytes, and only a generous shortlist is compared
        in full. It avoids `@`, since BLAS leaves threads spinning on the cores that the encoder needs.
        """
        mask, shortlist = self.passing(filter), 2 * k + 50
        if np.count_nonzero(mask) > max(_EXACT_ROWS, shortlist):
            rough = self._rough_scores(query, mask)
            mask = rough >= np.partition(rough, -shortlist)[-shortlist]
        if not len(positions := np.flatnonzero(mask)):
            return positions, np.empty(0, np.float32)
        parts = zip(self._segments, self._bounds, pairwise(positions.searchsorted(self._bounds)), strict=False)
        scores = np.concatenate(
            [np.vecdot(one.vectors[positions[a:b] - first], query) for one, first, (a, b) in parts if a < b]
        )
        best = np.argsort(-scores, kind="stable")[:k]
        return positions[best], scores[best]

    def _rough_scores(self, query: Vectors, mask: Mask) -> Vectors:
        coarse, scores = quantize(query[None])[0], np.zeros(len(mask), np.float32)
        for segment, rows in self._holding(mask):
            scores[rows] = np.asarray(simsimd.cdist(coarse, segment.coarse, metric="dot", out_dtype="float32"))
        scores *= self._scales
        np.putmask(scores, ~mask, -np.inf)
        return scores

    def _matching(self, clause: Terms | Period, within: Mask) -> Mask:
        """It may be wrong outside `within`. Where that lies in a few segments, the others are not read."""
        if isinstance(clause, Terms):
            if 2 * len(holders := self._holding(within)) < len(self._segments):
                mask = np.zeros_like(within)
                for segment, rows in holders:
                    mask[rows] = segment.matching(clause)
                return mask
            return self._bulky_terms(clause) if is_bulky(clause) else self._terms(clause)
        seconds = self._seconds(clause.field)  # a missing time is NaN, which is within no period
        start = clause.start.timestamp() if clause.start else -np.inf
        end = clause.end.timestamp() if clause.end else np.inf
        return (seconds >= start) & (seconds < end)

    def _holding(self, mask: Mask) -> list[tuple[Segment, slice]]:
        """The segments in which any row passes, each with its positions."""
        wanted = np.flatnonzero(np.logical_or.reduceat(mask, self._bounds[:-1])).tolist()
        return [(self._segments[at], slice(*self._bounds[at : at + 2])) for at in wanted]

    def _locate(self, positions: Numbers) -> Iterator[tuple[Segment, int]]:
        holders = np.searchsorted(self._bounds, positions, "right") - 1
        for which, position in zip(holders.tolist(), positions.tolist(), strict=True):
            yield self._segments[which], position - self._bounds[which]
