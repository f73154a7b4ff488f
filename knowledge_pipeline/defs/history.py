"""Reads Dagster's runs for the sensors: what is in flight, what must wait after a failure, and what has died."""

from datetime import datetime, timedelta
from itertools import takewhile

import dagster as dg

from knowledge_pipeline.defs.assets import JOBS
from knowledge_pipeline.defs.pruning import project_tags
from knowledge_pipeline.defs.resources import NIGHTLY_TAG, PARTITION_TAG, Pipeline
from knowledge_pipeline.model.clock import utc_now

_BACKFILL_TAG = "dagster/backfill"
_Status = dg.DagsterRunStatus
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=30), timedelta(minutes=30)
_FAILURES_COUNTED = 7  # enough to reach the longest wait
_DEAD_AFTER = {  # with no sign of life
    _Status.STARTED: timedelta(minutes=2),
    _Status.CANCELING: timedelta(minutes=2),
    _Status.NOT_STARTED: timedelta(minutes=5),
    _Status.STARTING: timedelta(minutes=10),
}


class History:
    """As of one tick. Making one ends the project's dead runs, which also frees their places in the queue."""

    def __init__(self, pipeline: Pipeline, instance: dg.DagsterInstance) -> None:
        self._pipeline, self._instance, self._now = pipeline, instance, utc_now()
        self._tags = project_tags(pipeline.settings)
        self._in_flight, self._tonight = set[tuple[str, str | None]](), set[tuple[str, str | None]]()
        for record in instance.get_run_records(dg.RunsFilter(statuses=[_Status.QUEUED, *_DEAD_AFTER])):
            run = record.dagster_run
            if not (jobs := self._jobs_of(run)):
                continue
            if run.status in _DEAD_AFTER and self._now - record.update_timestamp > _DEAD_AFTER[run.status]:
                if self._is_ours(run):
                    reason = "Its process shows no sign of life. The next run goes on from there."
                    instance.report_run_failed(run, reason)
                continue
            targets = {(job, run.tags.get(PARTITION_TAG)) for job in jobs}
            if NIGHTLY_TAG in run.tags:
                self._tonight |= targets
            # The night's runs and a backfill's may queue for hours, and a change does not wait behind them.
            if not (run.status == _Status.QUEUED and run.tags.keys() & {NIGHTLY_TAG, _BACKFILL_TAG}):
                self._in_flight |= targets

    def _is_ours(self, run: dg.DagsterRun) -> bool:
        return self._tags.items() <= run.tags.items()

    def _jobs_of(self, run: dg.DagsterRun) -> list[str]:
        """A backfill, or a materialization from the UI, has no project's tags and is known only by its assets.

        That is reason enough to wait for it, and not to end it.
        """
        pipeline, selected, ours = self._pipeline, run.asset_selection or set(), self._is_ours(run)
        if not ours and self._tags.keys() & run.tags.keys():  # another project's
            return []
        return [
            job
            for job in (*JOBS, "maintenance")
            if (ours and run.job_name == pipeline.name(job))
            or any(pipeline.key(asset) in selected for asset in JOBS.get(job, ()))
        ]

    def in_flight(self, job: str, partition: str | None = None) -> bool:
        return (job, partition) in self._in_flight

    def nightly_in_flight(self, job: str, partition: str | None = None) -> bool:
        return (job, partition) in self._tonight

    def retry_at(self, job: str, partition: str | None = None) -> datetime | None:
        """The end of the wait, if one is running. It doubles with each failure in a row."""
        records = self._newest(job, partition, _FAILURES_COUNTED)
        failed = list(takewhile(lambda r: r.dagster_run.status in (_Status.FAILURE, _Status.CANCELED), records))
        if not failed:
            return None
        due: datetime = failed[0].update_timestamp + min(_FIRST_WAIT * 2 ** (len(failed) - 1), _LONGEST_WAIT)
        return due if due > self._now else None

    def last_night(self, job: str, partition: str | None = None) -> int:
        """The place of its newest nightly run in the order of all runs, or 0."""
        return next((record.storage_id for record in self._newest(job, partition, 1, {NIGHTLY_TAG: "true"})), 0)

    def _newest(
        self, job: str, partition: str | None, limit: int, tags: dict[str, str] | None = None
    ) -> list[dg.RunRecord]:
        tags = {**self._tags, **(tags or {}), **({PARTITION_TAG: partition} if partition else {})}
        wanted = dg.RunsFilter(job_name=self._pipeline.name(job), tags=tags)
        return list(self._instance.get_run_records(wanted, limit=limit))
