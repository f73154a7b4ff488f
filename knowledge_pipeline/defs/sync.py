"""`kp sync`: plan, leave at once if nothing is pending, else run the jobs and publish."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from knowledge_pipeline.defs.openlineage import Lineage
from knowledge_pipeline.defs.warm_up import warm_up_model, warm_up_tables
from knowledge_pipeline.encoder.select import known_card
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.operations.alerts import heartbeat, notify
from knowledge_pipeline.operations.maintenance import maintain
from knowledge_pipeline.operations.plan import Plan, can_publish, make_plan, needs_build
from knowledge_pipeline.operations.publish import drop_old_generations, publish, upkeep
from knowledge_pipeline.operations.summary import Summary, Tally
from knowledge_pipeline.stages.parse import stage as parse
from knowledge_pipeline.workers.run import Run


def sync(run: Run, collections: list[str], *, release: bool = True) -> Summary:
    """Without `release` it builds and judges, and leaves the pointer alone."""
    run.store.create()
    errors: list[str] = []
    with ExitStack() as held:
        with run.progress("Waiting for another sync", None):  # this one would only repeat its work
            held.enter_context(run.store.objects.lock("sync"))
        with run.store.steady():
            tally, plan = Tally(run, collections), make_plan(run, collections)
            for source in plan.sources:
                heartbeat(run, source)
                run.scans[source] = plan.sources[source].scan
        if plan.pending:
            _carry_out(run, plan, release, errors)
        maintain(run, nightly=run.full)
        for collection in collections:
            notify(run, collection)
        with run.store.steady():
            return tally.summary(errors)


def _carry_out(run: Run, plan: Plan, release: bool, errors: list[str]) -> None:
    @contextmanager
    def step(subject: str) -> Iterator[None]:
        """One broken source or collection does not stop the others."""
        try:
            yield
        except UsageError:
            raise
        except (PipelineError, OSError) as error:
            errors.append(f"{subject}: {error}")

    def restrict(run: Run, collection: str) -> None:
        with step(f"Collection {collection}"):
            upkeep(run, collection)

    expectations.warm_up()
    if changed := [name for name, source in plan.sources.items() if source.scan.changed]:
        warm_up_tables(run, changed)
        parse.warm_up(run.settings)
    warm_up_model(run)
    from knowledge_pipeline.defs.in_process import Jobs

    with Jobs(run, restrict if release else None) as jobs:
        for collection in plan.collections:
            if release:
                restrict(run, collection)
            for source in run.settings.sources_of(collection):
                if plan.sources[source].first_stage:
                    with step(f"Source {source}"):
                        rejected = None
                        while rejected != (rejected := run.work["rejected"]):  # again, to quarantine their files
                            jobs.execute("ingest", source)
        for collection in plan.collections:
            with step(f"Collection {collection}"):
                for _ in range(2):  # again if a clone read back wrong, which is then built afresh
                    if known_card(run.settings) and needs_build(run, collection):
                        jobs.execute("release", collection)
                    if run.full:
                        break
                if release and can_publish(run, collection):
                    with Lineage(run.settings).of(run, "serving_index", collection):
                        publish(run, collection)
                else:
                    with run.store.objects.lock(f"publish-{collection}"):
                        drop_old_generations(run, collection)
