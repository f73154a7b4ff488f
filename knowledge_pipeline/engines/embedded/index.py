"""Reads one sealed generation of the embedded engine."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from knowledge_pipeline.engines.base import IndexGone, Scored
from knowledge_pipeline.engines.embedded.damage import naming_damage
from knowledge_pipeline.engines.embedded.keywords import KeywordIndex
from knowledge_pipeline.engines.embedded.segments import Numbers, Segment
from knowledge_pipeline.model.rows import Batch, Filter, IndexMeta, Row, Vectors

SEAL = "seal.json"
_READ_ROWS = 10_000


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
        self._first_numbers = np.array([segment.numbers[0] for segment in self.segments])

    def count(self) -> int:
        rows = sum(len(segment.numbers) for segment in self.segments) - len(self.dead)
        if rows != self.keywords.count():
            raise IndexGone(self.meta.generation, f"it has {rows} vectors and {self.keywords.count()} keyword rows")
        return rows

    def read(self, document_ids: Collection[str] | None = None) -> Iterator[Batch]:
        with naming_damage(self._folder):
            numbers = sorted(self.keywords.rows_of(document_ids))
            for start in range(0, len(numbers), _READ_ROWS):
                yield self.batch(numbers[start : start + _READ_ROWS])

    def batch(self, numbers: Sequence[int]) -> Batch:
        found = self._locate(numbers)
        vectors = np.array([segment.vectors[position] for segment, position in found], np.float32)
        return Batch([segment.row(position) for segment, position in found], vectors)

    def lookup(self, filter: Filter, ordinals: Collection[int], limit: int) -> list[Row]:
        with naming_damage(self._folder):
            return [segment.row(at) for segment, at in self._locate(self.keywords.lookup(filter, ordinals, limit))]

    def keyword(self, query: str, filter: Filter, k: int) -> list[Scored]:
        with naming_damage(self._folder):
            hits = self.keywords.search(query, filter, k)
            found = self._locate([number for number, _ in hits])
            return [Scored(segment.row(at), score) for (segment, at), (_, score) in zip(found, hits, strict=True)]

    def vector(self, query: Vectors, filter: Filter, k: int) -> list[Scored]:
        with naming_damage(self._folder):
            best: list[tuple[float, int, int]] = []
            for which, segment in enumerate(self.segments):
                positions, scores = segment.nearest(query, filter, k)
                best += ((score, which, at) for score, at in zip(scores.tolist(), positions.tolist(), strict=True))
            best.sort(key=lambda hit: -hit[0])
            return [Scored(self.segments[which].row(at), score) for score, which, at in best[:k]]

    def _locate(self, numbers: Sequence[int]) -> list[tuple[Segment, int]]:
        holders = (self.segments[which] for which in np.searchsorted(self._first_numbers, numbers, "right") - 1)
        return [(held, int(held.numbers.searchsorted(n))) for held, n in zip(holders, numbers, strict=True)]
