"""Reads one sealed generation of the embedded engine."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched, compress
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from knowledge_pipeline.engines.base import IndexGone, Scored
from knowledge_pipeline.engines.embedded.damage import naming_damage
from knowledge_pipeline.engines.embedded.filters import lean
from knowledge_pipeline.engines.embedded.keywords import KeywordIndex
from knowledge_pipeline.engines.embedded.scan import Scan
from knowledge_pipeline.engines.embedded.segments import Numbers, Segment
from knowledge_pipeline.model.rows import Batch, Filter, IndexMeta, Row, Vectors

SEAL = "seal.json"
_READ_ROWS, _MANY_ROWS = 10_000, 1000
_WORTH_SKIPPING = 4000  # rows


class Seal(Struct, frozen=True):
    meta: IndexMeta
    segments: tuple[str, ...]  # oldest first, so row numbers ascend across them
    next_row: int
    sizes: dict[str, int]  # of every file, to notice one that is lost or cut short


def read_seal(folder: Path) -> Seal:
    try:
        seal = msgspec.json.decode((folder / SEAL).read_bytes(), type=Seal)
        for name, size in seal.sizes.items():
            if (folder / name).stat().st_size != size:
                raise IndexGone(folder.name, f"{name} is damaged")
    except FileNotFoundError as error:
        raise IndexGone(folder.name, f"{error.filename} is missing") from None
    except msgspec.DecodeError:
        raise IndexGone(folder.name, f"{SEAL} is damaged") from None
    return seal


class EmbeddedIndex:
    def __init__(self, folder: Path) -> None:
        self.seal = read_seal(folder)
        self.meta, self._folder = self.seal.meta, folder
        try:
            self.dead: Numbers = np.load(folder / "dead.npy")
            self.segments = [Segment(folder / "segments", name, self.dead) for name in self.seal.segments]
            self.keywords = KeywordIndex(folder / "keywords")
        except (OSError, ValueError) as error:
            raise IndexGone(folder.name, error) from None
        self._scan = Scan(self.segments)

    def count(self) -> int:
        rows = sum(len(segment.numbers) for segment in self.segments) - len(self.dead)
        if rows != self.keywords.count():
            raise IndexGone(self.meta.generation, f"it has {rows} vectors and {self.keywords.count()} keyword rows")
        return rows

    def read(self, document_ids: Collection[str] | None = None) -> Iterator[Batch]:
        with naming_damage(self._folder):
            numbers = sorted(self.keywords.rows_of(document_ids))
            for some in batched(numbers, _READ_ROWS, strict=False):
                yield self.batch(list(some))
                for segment in self.segments if len(numbers) > _MANY_ROWS else ():
                    segment.page_out()

    def batch(self, numbers: Sequence[int]) -> Batch:
        positions = self._scan.positions(numbers)
        return Batch(self._scan.rows(positions), self._scan.vectors(positions))

    def lookup(self, filter: Filter, ordinals: Collection[int], limit: int) -> list[Row]:
        with naming_damage(self._folder):
            if (wider := lean(filter)) != filter and len(found := self.keywords.lookup(wider, ordinals, limit)) < limit:
                positions = self._scan.positions(found)
                return self._scan.rows(positions[self._scan.passing(filter)[positions]])
            return self._scan.rows(self._scan.positions(self.keywords.lookup(filter, ordinals, limit)))

    def keyword(self, query: str, filter: Filter, k: int) -> list[Scored]:
        with naming_damage(self._folder):
            hits = self._keyword_hits(query, filter, k)
            rows = self._scan.rows(self._scan.positions([number for number, _ in hits]))
            return [Scored(row, score) for row, (_, score) in zip(rows, hits, strict=True)]

    def vector(self, query: Vectors, filter: Filter, k: int) -> list[Scored]:
        with naming_damage(self._folder):
            positions, scores = self._scan.nearest(query, filter, k)
            return list(map(Scored, self._scan.rows(positions), scores.tolist(), strict=True))

    def _keyword_hits(self, query: str, filter: Filter, k: int) -> list[tuple[int, float]]:
        """Only without a filter does tantivy skip the rows that cannot win, which is three times as fast.

        So it first tries with less of one, and keeps that result if it is sure to be the same.
        """
        if self.keywords.count() >= _WORTH_SKIPPING:
            passing = self._scan.passing(filter)
            wider = lean(filter) if 2 * np.count_nonzero(passing) < len(passing) else Filter()
            if wider != filter:
                hits = self.keywords.search(query, wider, depth := 3 * k)
                kept = list(compress(hits, passing[self._scan.positions([number for number, _ in hits])]))
                if len(kept) >= k or len(hits) < depth:
                    return kept[:k]
        return self.keywords.search(query, filter, k)
