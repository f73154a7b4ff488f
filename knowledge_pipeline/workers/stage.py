"""The one rule that every stage follows: find pending work from committed tables, commit in batches, mark last."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypedDict

from knowledge_pipeline.model.clock import is_in_future, utc_now
from knowledge_pipeline.model.records import Mark, Record
from knowledge_pipeline.store.table import Partition
from knowledge_pipeline.workers.run import Run

_BATCH_BYTES = 16 << 20
_BATCH_SECONDS = 30


class Inputs(NamedTuple):
    """All that a stage's result depends on. If the contract changes, everything is looked at again."""

    contract: str
    cursors: dict[str, int]


class Bounds(TypedDict):
    after: int
    until: int


class Window(NamedTuple):
    """The rows to deal with: in each input, those after `since` up to `until`."""

    since: Mapping[str, int]
    until: Mapping[str, int]

    def of(self, name: str) -> Bounds:
        return {"after": self.since.get(name, 0), "until": self.until[name]}


class Done(NamedTuple):
    rows: int = 0
    due_at: datetime | None = None
    generation: str | None = None
    finished: bool = True  # if not, it is not marked, and goes on once the stages before it have run again


@dataclass(frozen=True)
class Stage:
    """A step that runs for one partition: a source, or with `by_collection` a collection."""

    name: str
    inputs: Callable[[Run, str], Inputs | None]  # None while something that it needs is not there
    work: Callable[[Run, str, Window], Done]
    needs_model: bool = False
    by_collection: bool = False

    def mark(self, run: Run, partition: str) -> Mark | None:
        return run.store.mark(self._tenant(run, partition), self.name, partition)

    def pending(self, run: Run, partition: str) -> bool:
        inputs = self.inputs(run, partition)
        return inputs is None or _behind(run, self.mark(run, partition), inputs)

    def run(self, run: Run, partition: str) -> int:
        """Returns the number of rows that it added."""
        run.store.create()
        if self.needs_model:
            run.encoder()
        with run.store.objects.lock(f"{self.name}-{partition}"), run.store.steady():
            mark, inputs = self.mark(run, partition), self.inputs(run, partition)
            if inputs is None or not _behind(run, mark, inputs):
                return 0
            since = mark.cursors if mark and mark.contract == inputs.contract and not _is_void(run, mark) else {}
            done = self.work(run, partition, Window(since, inputs.cursors))
            if not done.finished:
                return done.rows
            finished = Mark(
                stage=self.name,
                partition=partition,
                contract=inputs.contract,
                cursors=inputs.cursors,
                due_at=done.due_at,
                generation=done.generation,
                at=utc_now(),
            )
            run.store.marks[self._tenant(run, partition)].append([finished])
            return done.rows

    def _tenant(self, run: Run, partition: str) -> str:
        return run.settings.collections[partition].tenant if self.by_collection else run.settings.tenant_of(partition)


def _is_void(run: Run, mark: Mark) -> bool:
    """What was worked out under a clock that ran ahead is worked out again."""
    return run.full or is_in_future(mark.at, utc_now())


def _behind(run: Run, mark: Mark | None, inputs: Inputs) -> bool:
    if mark is None or _is_void(run, mark):
        return True
    return (mark.contract, mark.cursors) != inputs or (mark.due_at is not None and mark.due_at <= run.now)


def commit_in_batches[R: Record](partition: Partition[R], groups: Iterable[list[R]], size: Callable[[R], int]) -> int:
    """Commits as the rows come, so that memory is bounded and a run that dies loses little. No group is split."""
    batch: list[R] = []
    added, weight, started = 0, 0, time.monotonic()
    for group in groups:
        batch += group
        weight += sum(map(size, group))
        if weight >= _BATCH_BYTES or time.monotonic() - started >= _BATCH_SECONDS:
            added += partition.append(batch)
            batch, weight, started = [], 0, time.monotonic()
    return added + partition.append(batch)
