"""Housekeeping: unfinished purges, retention, old generations and small table files."""

from knowledge_pipeline.operations.publish import drop_old_generations
from knowledge_pipeline.operations.purge import apply_retention, finish_purges, purge_returned
from knowledge_pipeline.workers.run import Run


def maintain(run: Run, *, nightly: bool) -> None:
    """Cheap when there is nothing to do. Only a nightly or full run applies retention and compacts everything."""
    if not run.store.id:
        return
    for collection in run.settings.collections:
        if nightly:
            apply_retention(run, collection)
            with run.store.objects.lock(f"publish-{collection}"):
                drop_old_generations(run, collection)
        purge_returned(run, collection)
        finish_purges(run, collection)
    with run.store.objects.lock("compact"):
        for table in run.store.tables:
            table.compact(force=nightly)
