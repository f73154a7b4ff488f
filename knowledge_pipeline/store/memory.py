"""What a process remembers of a table's files. They never change, so a new commit costs a read of its file alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.model.recent import with_recent

_RECENT_CUTS = 3


class File(NamedTuple):
    path: str
    size: int
    rows: int
    first: int  # the least and the greatest `seq` in it
    last: int


type Scan = Callable[[Sequence[File]], pl.LazyFrame]


class Rows:
    """All rows of some files."""

    def __init__(self, files: Sequence[File], scan: Scan, earlier: Rows | None) -> None:
        self.files = files
        # After a compaction or a purge, rows have moved or gone.
        if earlier and set(earlier.files) < set(files):
            self.frame: pl.DataFrame = pl.concat([earlier.frame, scan(_newer(files, earlier.files)).collect()])
        else:
            self.frame = scan(files).collect()
        self._newest: dict[int, pl.DataFrame] = {}

    def newest(self, key: Sequence[str], until: int) -> pl.DataFrame:
        """The newest row of each key, up to a `seq`."""
        if (found := self._newest.get(until)) is None:
            seq = pl.col("seq")
            found = self.frame.filter(seq <= until).filter(seq == seq.max().over(key))
            self._newest = with_recent(self._newest, until, found, _RECENT_CUTS)
        return found


class Keys:
    """Which commits wrote each value of a column. After a purge it may name one too many, and never one too few."""

    def __init__(self, column: str, files: Sequence[File], scan: Scan, earlier: Keys | None) -> None:
        self.files = files
        known = max((file.last for file in earlier.files), default=0) if earlier else 0
        parts = [earlier._hashes] if earlier else []
        if unread := [file for file in files if file.last > known]:
            parts.append(scan(unread).filter(pl.col("seq") > known).select("seq", key=pl.col(column).hash()).collect())
        self._hashes: pl.DataFrame = pl.concat(parts)

    def commits(self, values: pl.Series) -> list[int]:
        return self._hashes.filter(pl.col("key").is_in(values.hash().implode()))["seq"].unique().sort().to_list()


def _newer(files: Sequence[File], earlier: Sequence[File]) -> list[File]:
    known = set(earlier)
    return [file for file in files if file not in known]
