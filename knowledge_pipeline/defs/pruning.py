"""Deletes the project's old runs from Dagster's history, which Dagster itself would keep for ever."""

from datetime import timedelta
from pathlib import Path

import dagster as dg

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.settings import Settings

_PROJECT_TAG = "knowledge-pipeline/project"
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def project_tags(settings: Settings) -> dict[str, str]:
    """An instance may be shared, and a job's name does not tell whose run it is."""
    return {_PROJECT_TAG: settings.file}


def prune_runs(instance: dg.DagsterInstance, settings: Settings, most: int | None = None) -> None:
    if not (days := settings.automation.keep_runs_days):
        return
    old = dg.RunsFilter(statuses=_ENDED, tags=project_tags(settings), updated_before=utc_now() - timedelta(days))
    for run_id in instance.get_run_ids(old, limit=most):
        instance.compute_log_manager.delete_logs(prefix=[run_id])
        instance.delete_run(run_id)
        # On SQLite each run has a file of its own, which Dagster empties and leaves.
        if shard := getattr(instance.event_log_storage, "path_for_shard", None):
            for suffix in ("", "-wal", "-shm"):
                Path(shard(run_id) + suffix).unlink(missing_ok=True)
