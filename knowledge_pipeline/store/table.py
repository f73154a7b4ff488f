"""One append-only Delta table. Every write is a compare-and-swap against the version that was read."""

import random
import re
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import polars as pl
from deltalake import CommitProperties, DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.records import Record
from knowledge_pipeline.store.frames import from_frame, schema_of, to_frame
from knowledge_pipeline.store.memory import File, Keys, Rows
from knowledge_pipeline.store.news import News
from knowledge_pipeline.store.objects import Objects

_COMMIT_ATTEMPTS = 100
_COMPACT_AT_FILES = 24
_TRUSTED_SECONDS = 1
_SMALL_FILE_BYTES = 4 << 20
_REMEMBERED_BYTES = 64 << 20  # of one partition, on disk; about five times that in memory
# Statistics on other columns would copy users' text into the log, where no purge reaches it.
# Nothing reads old versions, and each commit lists the log, so that is kept short.
_PROPERTIES = {
    "delta.dataSkippingStatsColumns": "seq",
    "delta.checkpointInterval": "10",
    "delta.logRetentionDuration": "interval 1 day",
    "delta.deletedFileRetentionDuration": "interval 1 day",
}
# Small row groups let a look-up by key read little besides the key column.
_WRITER = WriterProperties(compression="ZSTD", compression_level=1, max_row_group_size=2048)


class Table[R: Record]:
    """`key` names the columns that identify a row's subject.

    In a `log`, a key's newest row is its current state. Otherwise a key is written once, and if `content`
    names a column, a second write must agree with the first in it.
    A `bulky` table holds text or vectors: a process remembers where its keys are, and of the others their rows.
    """

    def __init__(
        self,
        objects: Objects,
        name: str,
        record: type[R],
        *,
        partition_by: tuple[str, ...],
        key: tuple[str, ...],
        log: bool = False,
        content: str | None = None,
        bulky: bool = False,
    ) -> None:
        self.name, self.record, self.partition_by, self.key = name, record, partition_by, key
        self.log, self.content, self.bulky = log, content, bulky
        self.uri = objects.uri(f"tables/{name}")
        self.schema = pl.Schema({**dict.fromkeys(partition_by, pl.String()), **schema_of(record)})
        self.reopened = 0  # versions from before this last rose may be those of another table
        self.news = News()  # the store gives all of its tables the same
        self._asked_at: object = None
        self._objects = objects
        self._delta: DeltaTable | None = None
        self._options: dict[str, str] | None = None  # what `_delta` was opened with; credentials get renewed
        self._listing: tuple[int, dict[tuple[str, ...], list[File]]] | None = None
        self._partitions: dict[tuple[str, ...], Partition[R]] = {}
        self._guard, self._trusted_until = threading.RLock(), 0.0

    def __getitem__(self, values: str | tuple[str, ...]) -> Partition[R]:
        values = (values,) if isinstance(values, str) else values
        return self._partitions.get(values) or self._partitions.setdefault(values, Partition(self, values))

    def open(self) -> DeltaTable | None:
        """The newest version, or None before the first write."""
        with self._guarded():
            options = self._objects.storage_options
            if not (self.news.none_since(self._asked_at) and options == self._options):
                latest, self._asked_at = self.news.latest, None
                self._refresh(options)
                self.news.notice(self, self._delta and (self.reopened, self._delta.version()))
                self._asked_at, self._options = latest, options
            return self._delta

    def _refresh(self, options: dict[str, str] | None) -> None:
        if self._delta and options == self._options:
            at = self._delta.version()
            *same, newer = self._objects.each_exists([self._log(at), *self._witness(), self._log(at + 1)])
            if all(same):
                if newer:
                    self._delta.update_incremental()
                return
        self.reopened += self._delta is not None
        self._delta = self._listing = None
        for partition in list(self._partitions.values()):  # it may be another table, restored from a backup
            partition.forget()
        if any(self._objects.each_exists([f"tables/{self.name}/_delta_log/_last_checkpoint", self._log(0)])):
            with suppress(TableNotFoundError):
                self._delta = DeltaTable(self.uri, storage_options=options)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._guard:
            try:
                yield
            except (DeltaError, OSError) as error:
                cause = " ".join(re.sub(r"\x1b\[[0-9;]*m|↳", "", str(error)).split())
                raise PipelineError(f"The table {self.uri} cannot be used: {cause}") from None

    def _witness(self) -> list[str]:
        """A restored or rebuilt table may have reached the same version, but its newest file has another name."""
        if not (self._listing and self._listing[1]) or time.monotonic() < self._trusted_until:
            return []
        newest = max((files[-1] for files in self._listing[1].values()), key=lambda file: file.last)
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return [f"tables/{self.name}/{newest.path}"]

    def _log(self, version: int) -> str:
        return f"tables/{self.name}/_delta_log/{version:020}.json"

    def version(self) -> int:
        delta = self.open()
        return delta.version() if delta else -1

    def partitions(self) -> list[Partition[R]]:
        return [self[values] for values in sorted(self.listing())]

    def files(self) -> list[File]:
        return [file for files in self.listing().values() for file in files]

    def listing(self) -> dict[tuple[str, ...], list[File]]:
        """The files of each partition, oldest first. It is the same object for as long as the version is."""
        with self._guard:
            if not (delta := self.open()):
                return {}
            if not self._listing or self._listing[0] != delta.version():
                listed: dict[tuple[str, ...], list[File]] = {}
                if (actions := delta.get_add_actions(flatten=True)).num_rows:
                    columns = ["path", "size_bytes", "num_records", "min.seq", "max.seq"]
                    own = [actions[name].to_pylist() for name in columns]
                    places = [actions[f"partition.{name}"].to_pylist() for name in self.partition_by]
                    for place, file in zip(zip(*places, strict=True), map(File, *own, strict=True), strict=True):
                        listed.setdefault(place, []).append(file)
                    for files in listed.values():
                        files.sort(key=lambda file: (file.last, file.path))
                self._listing = delta.version(), listed
            return self._listing[1]

    def scan_files(self, files: Sequence[File]) -> pl.LazyFrame:
        return pl.concat(
            pl.scan_parquet(
                group,
                schema={name: dtype for name, dtype in self.schema.items() if name not in self.partition_by},
                missing_columns="insert",  # a release may add a column that can be null, with no migration
                hive_partitioning=False,
                glob=False,
                storage_options=self._objects.storage_options,
            )
            for group in self._objects.scannable({f"tables/{self.name}/{file.path}": file.size for file in files})
        )

    def commit(self, produce: Callable[[], pl.DataFrame], replacing: str | None = None) -> pl.DataFrame:
        """Appends what `produce` returns. If anyone commits in between, `produce` runs again on the newer table.

        The rows that meet the predicate `replacing` go in the same commit.
        """
        with self._guarded():
            for attempt in range(_COMMIT_ATTEMPTS):
                self._asked_at = None
                version = (self.open() or self._create()).version()
                frame = produce().with_columns(seq=pl.lit(version + 1, pl.Int64))
                if frame.is_empty():
                    return frame
                assert self._delta
                self._objects.require_locks()
                try:
                    if self._delta.version() == version:
                        _write(self._delta, frame.select(self.schema.names()), replacing)
                        return frame
                except CommitFailedError:
                    time.sleep(random.uniform(0, 0.005 * (attempt + 1)))
                finally:
                    self.news.announce()
        raise PipelineError(f"Other writers keep changing the table {self.name}. Nothing is lost: run again.")

    def compact(self, *, force: bool = False) -> None:
        """Merges small files once they pile up. Replaced files stay for an hour, for readers that listed them."""
        partitions = self.listing().values()
        small = sum(file.size < _SMALL_FILE_BYTES // 2 for files in partitions for file in files)
        if small - len(partitions) < (1 if force else _COMPACT_AT_FILES):
            return
        with self._guarded():
            assert self._delta
            self._objects.require_locks()
            try:
                self._delta.optimize.compact(target_size=_SMALL_FILE_BYTES, writer_properties=_WRITER)
            except CommitFailedError:
                return  # another process has just done it
            self._objects.require_locks()
            self._delta.vacuum(retention_hours=1, dry_run=False, enforce_retention_duration=False, full=force)

    def erase(self, predicate: str) -> None:
        """Deletes rows, and at once every file that ever held them. No other writer may be at work."""
        with self._guarded():
            if delta := self.open():
                self._objects.require_locks()
                delta.delete(predicate, writer_properties=_WRITER)
                self._objects.require_locks()
                delta.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False, full=True)

    def _create(self) -> DeltaTable:
        self._objects.require_locks()
        failure = DeltaError("it is not there after it was created")
        try:
            write_deltalake(
                self.uri,
                pl.DataFrame(schema=self.schema),
                partition_by=list(self.partition_by),
                mode="ignore",
                configuration=_PROPERTIES,
                storage_options=self._objects.storage_options,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except DeltaError as error:  # another process may have created it first
            failure = error
        self._asked_at = None
        if delta := self.open():
            return delta
        raise failure


class Partition[R: Record]:
    """The rows of a table that belong to one source, tenant or collection."""

    def __init__(self, table: Table[R], values: tuple[str, ...]) -> None:
        self.table = table
        self.values = dict(zip(table.partition_by, values, strict=True))
        self._literals = {name: pl.lit(value) for name, value in self.values.items()}
        self.forget()

    def forget(self) -> None:
        self._rows: Rows | None = None
        self._keys: Keys | None = None

    def _files(self) -> list[File]:
        return self.table.listing().get(tuple(self.values.values()), [])

    def head(self) -> int:
        """The `seq` of the newest row, or 0. It reads the log alone, and compaction leaves it as it is."""
        files = self._files()
        return files[-1].last if files else 0

    def count(self) -> int:
        return sum(file.rows for file in self._files())

    def scan(self, after: int = 0, until: int | None = None) -> pl.LazyFrame:
        files = self._files()
        held = self._held(files) if not after or (self._rows and self._rows.files == files) else None
        rows = held.frame.lazy() if held else self._scan([file for file in files if file.last > after])
        rows = rows.filter(pl.col("seq") > after) if after else rows
        return rows if until is None else rows.filter(pl.col("seq") <= until)

    def having(self, values: Collection[str] | pl.Series) -> pl.LazyFrame:
        """The rows with one of these values in the first column of the key. It reads only the files that hold any."""
        column, files = self.table.key[0], self._files()
        wanted = values if isinstance(values, pl.Series) else pl.Series(list(values), dtype=pl.String)
        if not (self.table.bulky and files):
            return self.scan().filter(among(column, wanted))
        if not (keys := self._keys) or keys.files != files:
            keys = self._keys = Keys(column, files, self.table.scan_files, keys)
        commits = keys.commits(wanted)
        holding = [file for file in files if bisect_left(commits, file.first) < bisect_right(commits, file.last)]
        return self._scan(holding).filter(among(column, wanted))

    def latest(self, *on_key: pl.Expr, after: int = 0, until: int | None = None) -> pl.LazyFrame:
        """The newest row of each key. `on_key` may test only columns that never change for a key."""
        if self.table.log and not after and (held := self._held(self._files())):
            head = held.files[-1].last
            rows = held.newest(self.table.key, head if until is None else min(until, head)).lazy()
            return rows.filter(*on_key) if on_key else rows
        rows = self.scan(after, until)
        rows = rows.filter(*on_key) if on_key else rows
        return rows.filter(pl.col("seq") == pl.col("seq").max().over(self.table.key)) if self.table.log else rows

    def _held(self, files: list[File]) -> Rows | None:
        if self.table.bulky or not 0 < sum(file.size for file in files) <= _REMEMBERED_BYTES:
            self._rows = None
            return None
        if not (rows := self._rows) or rows.files != files:
            rows = self._rows = Rows(files, self._scan, rows)
        return rows

    def _scan(self, files: Sequence[File]) -> pl.LazyFrame:
        if not files:
            return pl.LazyFrame(schema=self.table.schema)
        return self.table.scan_files(files).with_columns(**self._literals).select(self.table.schema.names())

    def read(self, rows: pl.LazyFrame) -> list[R]:
        return from_frame(self.table.record, rows.collect())

    def current(self, *on_key: pl.Expr, after: int = 0, until: int | None = None) -> list[R]:
        """`latest`, as records, oldest first."""
        if self.head() <= after:
            return []
        return self.read(self.latest(*on_key, after=after, until=until).sort("seq", maintain_order=True))

    def commit(self, produce: Callable[[], Sequence[R]]) -> list[R]:
        """Appends rows that depend on what the table holds, and returns them with their `seq`."""
        return from_frame(self.table.record, self.table.commit(lambda: self._frame(produce())))

    def append(self, rows: Sequence[R]) -> int:
        """Appends rows, without those whose key is written already, and returns how many were new."""
        if not rows:
            return 0
        frame = self._frame(rows)
        return len(self.table.commit(lambda: frame if self.table.log else self._unwritten(frame)))

    def overwrite(self, rows: Sequence[R]) -> None:
        """Puts rows in place of those with the same key, in one commit, so that a crash leaves the old or the new."""
        (column,), frame = self.table.key, self._frame(rows)
        self.table.commit(lambda: frame, self._predicate({column: frame[column].to_list()}))

    def erase(self, until: int | None = None, **columns: Collection[str]) -> None:
        """Erases the rows that have one of the given values in every given column."""
        if all(columns.values()):
            self.table.erase(self._predicate(columns) + ("" if until is None else f" AND seq <= {until}"))

    def _predicate(self, columns: Mapping[str, Collection[str]]) -> str:
        wanted = {**{name: [value] for name, value in self.values.items()}, **columns}
        quoted = {name: ", ".join("'" + v.replace("'", "''") + "'" for v in values) for name, values in wanted.items()}
        return " AND ".join(f'"{name}" IN ({values})' for name, values in quoted.items())

    def _frame(self, rows: Sequence[R]) -> pl.DataFrame:
        return to_frame(self.table.record, rows).with_columns(**self._literals)

    def _unwritten(self, frame: pl.DataFrame) -> pl.DataFrame:
        key = list(self.table.key)
        compared = [*key, self.table.content] if self.table.content else key
        stored = self.having(frame[key[0]]).select(compared).collect()
        clashes = frame.join(stored, on=key, how="semi").join(stored, on=compared, how="anti")
        if len(clashes):
            raise PipelineError(
                f"{self.table.name} already holds {clashes[key[0]][0]} with other content: a stage gave two results "
                "for one input. Nothing was overwritten. Please report this, with the document."
            )
        return frame.join(stored, on=key, how="anti", maintain_order="left").unique(key, maintain_order=True)


def _write(delta: DeltaTable, frame: pl.DataFrame, replacing: str | None) -> None:
    once = CommitProperties(max_commit_retries=0)
    write = partial(
        write_deltalake, delta, frame, schema_mode="merge", writer_properties=_WRITER, commit_properties=once
    )
    if replacing:
        write(mode="overwrite", predicate=replacing)
    else:
        write(mode="append")


def among(column: str, values: pl.Series | Sequence[str] | set[str] | frozenset[str]) -> pl.Expr:
    listed = values if isinstance(values, pl.Series) else pl.Series(list(values), dtype=pl.String)
    return pl.col(column).is_in(listed.implode())
