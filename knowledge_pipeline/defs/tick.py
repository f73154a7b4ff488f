"""One evaluation of a sensor: what it asks for, what it says, and what it remembers for the next."""

import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC

import dagster as dg
import msgspec
from msgspec import Struct

from knowledge_pipeline.defs.background import Background
from knowledge_pipeline.defs.history import History
from knowledge_pipeline.defs.resources import Pipeline
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.workers.run import Run

type Target = tuple[str, str]  # a job and a partition

_PATIENCE_SECONDS = 120


class Memory(Struct):
    unanswered: dict[str, float] = {}  # since when
    reported: dict[str, str] = {}  # for each collection, the last generation shown in the UI
    maintained_at: float = 0
    maintained_version: int = 0


class Tick:
    def __init__(self, pipeline: Pipeline, context: dg.SensorEvaluationContext) -> None:
        self._pipeline, self._requests = pipeline, list[dg.RunRequest]()
        self.run, self.history = Run(pipeline.store()), History(pipeline, context.instance)
        self.memory = msgspec.json.decode(context.cursor or "{}", type=Memory)
        self.notes: list[str] = []
        self.events: list[dg.AssetMaterialization] = []
        loaded, today = pipeline.settings, self.run.settings
        self.sources = [name for name in loaded.sources if name in today.sources]
        self.collections = [name for name in loaded.collections if name in today.collections]
        if _shape(loaded) != _shape(today):
            self.notes.append("The sources, collections or times in knowledge.toml changed: reload the code location.")

    def busy(self, job: str, partition: str | None = None) -> bool:
        asked = any((r.job_name, r.partition_key) == (self._pipeline.name(job), partition) for r in self._requests)
        return asked or self.history.in_flight(job, partition)

    def request(self, job: str, partition: str | None = None, tags: dict[str, str] | None = None) -> bool:
        """Asks for a run, unless one is in flight or the last has just failed.

        There is no run key: Dagster would count a failed run as done.
        """
        if self.busy(job, partition):
            return False
        if due := self.history.retry_at(job, partition):
            what = f"{job} of {partition}" if partition else job
            self.notes.append(f"The {what} failed, and is tried again at {due.astimezone(UTC):%H:%M:%S} UTC.")
            return False
        self._requests.append(dg.RunRequest(job_name=self._pipeline.name(job), partition_key=partition, tags=tags))
        return True

    def answers[T](
        self, background: Background[Target, T], tasks: Mapping[Target, Callable[[], T]]
    ) -> Iterator[tuple[Target, T]]:
        """Runs the task of each target, and yields the answers that have come.

        One that fails, or takes minutes, is handed to its job: a run has no time limit, and shows its error.
        """
        finished, before, now = background.finished(tasks), self.memory.unanswered, time.time()
        self.memory.unanswered = {}
        for target in tasks:
            job, partition = target
            if target not in finished:
                self.notes.append(f"Still looking at {partition}.")
                since = before.get(name := f"{job}/{partition}", now)
                if not (now - since > _PATIENCE_SECONDS and self.request(*target)):
                    self.memory.unanswered[name] = since
            elif error := finished[target].exception():
                self.notes.append(f"{partition}: {error}")
                self.request(*target)
            else:
                yield target, finished[target].result()

    def result(self, quiet: str) -> dg.SensorResult:
        return dg.SensorResult(
            run_requests=self._requests,
            skip_reason=None if self._requests else " ".join(self.notes) or quiet,
            cursor=msgspec.json.encode(self.memory).decode(),
            asset_events=list(self.events),
        )


def _shape(settings: Settings) -> object:
    """The settings that are built into the definitions. All others are read at each tick and each run."""
    sources = {name: source.collection for name, source in settings.sources.items()}
    times = (settings.timezone, settings.automation.nightly_at, settings.automation.scan_interval_seconds)
    return sources, set(settings.collections), times
