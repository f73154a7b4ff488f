"""Rows and vectors in immutable, memory-mapped files that generations share through hard links."""

import io
import mmap
import uuid
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt

from knowledge_pipeline.engines.embedded.filters import Mask, filter_columns
from knowledge_pipeline.model.rows import TERM_FIELDS, TIME_FIELDS, Batch, Row, Terms, Vectors
from knowledge_pipeline.store.frames import to_frame

type Numbers = npt.NDArray[np.int64]

_DECODER = msgspec.msgpack.Decoder(Row)


def write_segment(folder: Path, numbers: Numbers, batch: Batch) -> str:
    """`numbers` must ascend. A row keeps its number for as long as it lives, whichever segment holds it."""
    name = uuid.uuid4().hex
    packed = [msgspec.msgpack.encode(row) for row in batch.rows]
    ends = np.cumsum([len(row) for row in packed])
    (folder / f"{name}.rows").write_bytes(b"".join(packed))
    np.save(folder / f"{name}.numbers.npy", np.stack([numbers, np.append(0, ends[:-1]), ends]))
    np.save(folder / f"{name}.vectors.npy", batch.vectors)
    coarse, scales = quantize(batch.vectors)
    np.save(folder / f"{name}.coarse.npy", coarse)
    np.save(folder / f"{name}.scales.npy", scales)
    to_frame(Row, batch.rows).select(*TERM_FIELDS, *TIME_FIELDS).write_ipc(
        folder / f"{name}.filters", compression="lz4"
    )
    return name


def quantize(vectors: Vectors) -> tuple[npt.NDArray[np.int8], Vectors]:
    """One byte a dimension, and the factor that restores each vector."""
    scales = np.maximum(np.abs(vectors).max(axis=-1), np.float32(1e-12)) / np.float32(127)
    return np.rint(vectors / scales[..., None]).astype(np.int8, order="C"), scales


def _mapped(path: str) -> mmap.mmap:
    with io.FileIO(path) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _array(file: mmap.mmap) -> npt.NDArray[Any]:
    header = io.BytesIO(file[:4096])
    np.lib.format.read_magic(header)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(header)
    return np.ndarray(shape, dtype, file, header.tell(), order="F" if by_column else "C")


class Segment:
    """Maps all of its files at once, so that a reader outlives the retiring of its generation."""

    def __init__(self, folder: Path, name: str, dead: Numbers) -> None:
        self.name, self._dead = name, dead
        self.numbers, self._starts, self._ends = _array(_mapped(f"{folder}/{name}.numbers.npy"))
        self._rows, self._packed_filters, self._vectors, self._coarse, self._scales = (
            _mapped(f"{folder}/{name}.{part}")
            for part in ("rows", "filters", "vectors.npy", "coarse.npy", "scales.npy")
        )
        self._filters = filter_columns(folder / f"{name}.filters")

    @cached_property
    def vectors(self) -> Vectors:
        return _array(self._vectors)

    @cached_property
    def coarse(self) -> npt.NDArray[np.int8]:
        return _array(self._coarse)

    @cached_property
    def scales(self) -> Vectors:
        return _array(self._scales)

    @cached_property
    def live(self) -> Mask:
        return ~np.isin(self.numbers, self._dead)

    def row(self, position: int) -> Row:
        return _DECODER.decode(self._rows[self._starts[position] : self._ends[position]])

    def page_out(self) -> None:
        """Leaves the rows and vectors that were read to the system's cache, where they do not count as ours."""
        for mapped in (self._rows, self._vectors):
            mapped.madvise(mmap.MADV_DONTNEED)

    def matching(self, terms: Terms) -> Mask:
        return self._filters.matching(terms, self._packed_filters)

    def seconds(self, field: str) -> npt.NDArray[np.float64]:
        return self._filters.seconds(field, self._packed_filters)
