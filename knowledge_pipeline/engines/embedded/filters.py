"""Which rows of a segment meet a clause. Generations share segments, so what is worked out outlasts a release."""

import mmap
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from knowledge_pipeline.model.recent import with_recent
from knowledge_pipeline.model.rows import Filter, Period, Terms

type Mask = npt.NDArray[np.bool_]

_SEGMENTS, _MASKS = 256, 256  # remembered, and for each of them
_FEW_VALUES = 500


def is_bulky(clause: Terms | Period) -> bool:
    """Remembering a mask keeps its clause alive, and that of a search of the past names every document."""
    return isinstance(clause, Terms) and len(clause.values) > _FEW_VALUES


def lean(filter: Filter) -> Filter:
    """It lets more through. tantivy takes 4 ms over each thousand values of a clause, at every search."""
    return Filter(tuple(filterfalse(is_bulky, filter.must)), tuple(filterfalse(is_bulky, filter.must_not)))


class FilterColumns:
    """It keeps no hold on the file, which goes when its last generation does."""

    def __init__(self) -> None:
        self._columns: dict[str, pl.Series] = {}
        self._seconds: dict[str, npt.NDArray[np.float64]] = {}
        self._masks: dict[Terms, Mask] = {}

    def seconds(self, field: str, file: mmap.mmap) -> npt.NDArray[np.float64]:
        """A missing time is NaN."""
        if field not in self._seconds:
            self._seconds[field] = (_read(file, field).dt.epoch("us") / 1e6).to_numpy()
        return self._seconds[field]

    def matching(self, clause: Terms, file: mmap.mmap) -> Mask:
        masks = self._masks
        if (mask := masks.get(clause)) is None:
            if clause.field not in self._columns:
                self._columns[clause.field] = _read(file, clause.field)
            mask = _any_of(self._columns[clause.field], list(clause.values))
            if not is_bulky(clause):
                self._masks = with_recent(masks, clause, mask, _MASKS)
        return mask


def filter_columns(file: Path) -> FilterColumns:
    stat = file.stat()
    return _remembered(file.name, stat.st_ino, stat.st_mtime_ns)


@lru_cache(_SEGMENTS)
def _remembered(*identity: object) -> FilterColumns:
    return FilterColumns()


def _read(file: mmap.mmap, column: str) -> pl.Series:
    return pl.read_ipc(file[:], columns=[column]).to_series()


def _any_of(column: pl.Series, values: list[str]) -> Mask:
    found = column.list.eval(pl.element().is_in(values)).list.any() if column.dtype == pl.List else column.is_in(values)
    return found.fill_null(False).to_numpy()
