"""Gives each Dagster run and each sensor tick its `Run`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import dagster as dg

from knowledge_pipeline.defs.openlineage import Lineage
from knowledge_pipeline.defs.pruning import project_tags
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.settings import Settings, load_settings
from knowledge_pipeline.sources.settling import Settling
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.s3 import S3Access
from knowledge_pipeline.workers.run import Run

if TYPE_CHECKING:
    from dagster_aws.s3 import S3Resource

PARTITION_TAG = "dagster/partition"
FULL_TAG = "knowledge-pipeline/full"
NIGHTLY_TAG = "knowledge-pipeline/nightly"
AFTER_TAG = "knowledge-pipeline/after"  # on a release: the sources whose ingest it waits for
TRIGGER_TAG = "knowledge-pipeline/trigger"
_ALIVE_TAG = ".dagster/knowledge-pipeline/alive"  # the UI hides tags with this start
_ALIVE_EVERY_SECONDS = 10
QUIET = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}  # the UI still has every event

Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext | dg.OpExecutionContext


@dataclass
class Pipeline:
    """`kp sync` lends its own run, so that progress and work are reported to the terminal."""

    settings: Settings  # as they were when the definitions were loaded
    prefix: str | None = None
    s3: S3Resource | None = None
    lent: Run | None = None
    after_identify: Callable[[Run, str], object] | None = None
    _store: Store | None = None
    _runs: dict[str, tuple[Run, Lineage]] = field(default_factory=dict)

    def name(self, name: str) -> str:
        """Of a job, a sensor, a schedule or a group."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, asset] if self.prefix else asset)

    @property
    def resources(self) -> dict[str, Any]:
        return {self.name("knowledge_s3"): self.s3} if self.s3 else {}

    def store(self, client: Any = None) -> Store:
        """Under the settings as they are on disk now. Its tables stay open for as long as those do not change."""
        settings = load_settings(self.settings.file)
        if not self._store or self._store.settings != settings:
            if self.s3 and not client:  # a sensor that required the resource would make a new client at each tick
                client = self.s3.process_config_and_initialize().get_client()
            self._store = Store(settings, S3Access(client))
        return self._store

    @contextmanager
    def step(self, context: Context) -> Iterator[Run]:
        """The steps of one Dagster run share one `Run`."""
        run_id, full = context.run.run_id, context.run.tags.get(FULL_TAG) == "true"
        if run_id not in self._runs:
            client = next((getattr(context.resources, key) for key in self.resources), None)
            automatic = not context.run.tags.keys().isdisjoint(("dagster/sensor_name", "dagster/schedule_name"))
            run = self.lent or Run(
                self.store(client), full=full, settling=Settling(patient=True) if automatic else None
            )
            if not (own := project_tags(run.settings)).items() <= context.run.tags.items():  # as a backfill's run
                context.instance.add_run_tags(run_id, own)
            self._runs = {run_id: (replace(run, id=run_id), Lineage(run.settings))}
        with _alive(context.instance, run_id):
            yield self._runs[run_id][0]

    @contextmanager
    def materializing(self, context: dg.AssetExecutionContext, asset: str) -> Iterator[Run]:
        with self.step(context) as run, self._runs[run.id][1].of(run, asset, context.partition_key):
            yield run


@contextmanager
def _alive(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster cannot tell a local run that died with its machine from a long one, so a live one keeps saying so."""
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(_ALIVE_EVERY_SECONDS):
            with suppress(Exception):  # the run storage is busy; the next beat comes soon enough
                instance.add_run_tags(run_id, {_ALIVE_TAG: utc_now().isoformat()})

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
