"""Runs the project's Dagster jobs in this process, so that a `kp sync` shows in the UI like any other run."""

from collections.abc import Callable
from contextlib import ExitStack
from types import TracebackType
from typing import Self

import dagster as dg

from knowledge_pipeline.defs.build import definitions_of
from knowledge_pipeline.defs.home import dagster_home
from knowledge_pipeline.defs.pruning import prune_runs
from knowledge_pipeline.defs.resources import FULL_TAG, TRIGGER_TAG, Pipeline
from knowledge_pipeline.defs.sqlite import unhurried_flushes
from knowledge_pipeline.workers.run import Run

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Jobs:
    def __init__(self, run: Run, after_identify: Callable[[Run, str], object] | None) -> None:
        self._settings = run.settings
        self._definitions = definitions_of(Pipeline(run.settings, lent=run, after_identify=after_identify))
        self._tags = {TRIGGER_TAG: "kp sync", **({FULL_TAG: "true"} if run.full else {})}
        # Capturing compute logs would take the terminal's streams away from the progress display.
        no_logs = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
        with ExitStack() as opened:
            opened.enter_context(unhurried_flushes())
            home = str(dagster_home(run.settings))
            self._instance = opened.enter_context(dg.DagsterInstance.local_temp(home, {"compute_logs": no_logs}))
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._opened:
            if not error:
                prune_runs(self._instance, self._settings, most=10)  # there may be no daemon to do it

    def execute(self, job: str, partition: str) -> None:
        """Raises what the failing stage raised."""
        try:
            self._definitions.resolve_job_def(job).execute_in_process(
                _SILENT, self._instance, partition_key=partition, tags=self._tags
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
