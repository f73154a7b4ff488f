"""Gives each Dagster run its `Run`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import dagster as dg

from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.model.releases import Generation
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

FULL_TAG = "knowledge-pipeline/full"


@dataclass
class Pipeline:
    """`kp sync` lends its own run, so that progress and work are reported to the terminal."""

    settings: Settings
    lent: Run | None = None
    after_identify: Callable[[Run, str], object] | None = None
    _runs: dict[str, Run] = field(default_factory=dict)
    _inspection: Inspection | None = None

    def run(self, dagster_run: dg.DagsterRun) -> Run:
        if dagster_run.run_id not in self._runs:
            run = self.lent or Run(Store(self.settings), full=dagster_run.tags.get(FULL_TAG) == "true")
            self._runs = {dagster_run.run_id: replace(run, id=dagster_run.run_id)}
        return self._runs[dagster_run.run_id]

    def inspection(self, run: Run, collection: str, generation: Generation) -> Inspection:
        """The checks of one run share it."""
        seen = self._inspection
        if not (seen and seen.run is run and seen.generation == generation):
            seen = self._inspection = Inspection(run, collection, generation)
        return seen
