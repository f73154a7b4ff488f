"""Rows and vectors in immutable, memory-mapped files that generations share through hard links."""

import mmap
import uuid
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import numpy.typing as npt
import simsimd

from knowledge_pipeline.engines.embedded.filters import Mask, filter_columns
from knowledge_pipeline.model.rows import TERM_FIELDS, TIME_FIELDS, Batch, Filter, Row, Vectors
from knowledge_pipeline.store.frames import to_frame

Numbers = npt.NDArray[np.int64]

_DECODER = msgspec.msgpack.Decoder(Row)
_EXACT_ROWS = 2000  # up to so many are simply all compared


def write_segment(folder: Path, numbers: Numbers, batch: Batch) -> str:
    """`numbers` must ascend. A row keeps its number for as long as it lives, whichever segment holds it."""
    name = uuid.uuid4().hex
    packed = [msgspec.msgpack.encode(row) for row in batch.rows]
    ends = np.cumsum([len(row) for row in packed])
    (folder / f"{name}.rows").write_bytes(b"".join(packed))
    np.save(folder / f"{name}.numbers.npy", np.stack([numbers, np.append(0, ends[:-1]), ends]))
    np.save(folder / f"{name}.vectors.npy", batch.vectors)
    coarse, scales = _quantize(batch.vectors)
    np.save(folder / f"{name}.coarse.npy", coarse)
    np.save(folder / f"{name}.scales.npy", scales)
    to_frame(Row, batch.rows).select(*TERM_FIELDS, *TIME_FIELDS).write_ipc(
        folder / f"{name}.filters", compression="lz4"
    )
    return name


def _quantize(vectors: Vectors) -> tuple[npt.NDArray[np.int8], Vectors]:
    """One byte a dimension, and the factor that restores each vector."""
    scales = np.maximum(np.abs(vectors).max(axis=-1), np.float32(1e-12)) / np.float32(127)
    return np.rint(vectors / scales[..., None]).astype(np.int8, order="C"), scales


def _best(scores: Vectors, k: int) -> Numbers:
    return np.argpartition(scores, -k)[-k:] if len(scores) > k else np.arange(len(scores))


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class Segment:
    """Maps all of its files at once, so that a reader outlives the retiring of its generation."""

    def __init__(self, folder: Path, name: str, dead: Numbers) -> None:
        self.name = name
        self.numbers, self._starts, self._ends = np.asarray(np.load(folder / f"{name}.numbers.npy", mmap_mode="r"))
        self.vectors: Vectors = np.asarray(np.load(folder / f"{name}.vectors.npy", mmap_mode="r"))
        self._coarse, self._scales = (
            np.asarray(np.load(folder / f"{name}.{part}.npy", mmap_mode="r")) for part in ("coarse", "scales")
        )
        self._rows = _mapped(folder / f"{name}.rows")
        self._packed_filters = _mapped(folder / f"{name}.filters")
        self._dead = dead
        self._filters = filter_columns(folder / f"{name}.filters")

    @cached_property
    def live(self) -> Mask:
        return ~np.isin(self.numbers, self._dead)

    def row(self, position: int) -> Row:
        return _DECODER.decode(self._rows[self._starts[position] : self._ends[position]])

    def nearest(self, query: Vectors, filter: Filter, k: int) -> tuple[Numbers, Vectors]:
        """The positions and cosines of the best `k`, in any order.

        A scan takes as long as reading its memory. So it reads the bytes, and only a generous shortlist is compared
        in full. It avoids `@`, since BLAS leaves threads spinning on the cores that the encoder needs.
        """
        positions, shortlist = np.flatnonzero(self.passing(filter)), 2 * k + 50
        if len(positions) > max(_EXACT_ROWS, shortlist):
            products = simsimd.cdist(_quantize(query[None])[0], self._coarse, metric="dot", out_dtype="float32")
            positions = np.sort(positions[_best((np.asarray(products)[0] * self._scales)[positions], shortlist)])
        scores = np.vecdot(self.vectors[positions], query)
        best = _best(scores, k)
        return positions[best], scores[best]

    def passing(self, filter: Filter) -> Mask:
        mask = self.live.copy()
        for clauses, wanted in ((filter.must, True), (filter.must_not, False)):
            for clause in clauses:
                if mask.any():
                    mask &= self._filters.matching(clause, self._packed_filters) == wanted
        return mask
