"""What gates look at, and what they return."""

import random
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from knowledge_pipeline.engines.base import Index
from knowledge_pipeline.engines.readback import Mismatch, mismatches
from knowledge_pipeline.model.releases import Entry, GateStatus, Generation, Offender
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run

SAMPLE_DOCUMENTS = 16


class Judgement(NamedTuple):
    status: GateStatus
    summary: str
    next_action: str = ""
    offenders: Iterable[Offender] = ()
    metrics: Mapping[str, float] = {}


class Inspection:
    """One generation under judgement. Gates share it, so that the index is read back once.

    Of a clone it examines the difference and a sample; of a fresh build, or in a full run, everything.
    """

    def __init__(self, run: Run, collection: str, generation: Generation) -> None:
        self.run, self.collection, self.generation = run, collection, generation
        self.settings = run.settings.collections[collection]
        self.generations = run.generations(collection)
        self.content = Content(run.store, generation.manifest.contracts)
        self.thorough = generation.whole or run.full

    def random(self) -> random.Random:
        """Samples differ from one generation to the next, and repeat for the same one."""
        return random.Random(self.generation.difference)

    @cached_property
    def index(self) -> Index:
        return self.run.engine(self.collection).open(self.generation.generation)

    @cached_property
    def active(self) -> Generation | None:
        return self.run.active(self.collection)

    @cached_property
    def registry(self) -> Registry:
        """As the manifest saw it."""
        return Registry(self.run.store, self.collection, self.generation.manifest.restrictions)

    @cached_property
    def changed(self) -> dict[str, Entry | None]:
        return {change.document_id: change.entry for change in self.generations.changes(self.generation)}

    @cached_property
    def examined(self) -> dict[str, Entry | None]:
        """What the generation says that it holds for each examined document. The sample comes from the registry."""
        known = self.registry.history().select("document_id").unique().collect().to_series()
        if not self.thorough:
            known = known.sort().sample(min(SAMPLE_DOCUMENTS, len(known)), seed=self.random().getrandbits(32))
        wanted = {*self.changed, *known, *self._touched()}
        return {
            **dict.fromkeys(sorted(wanted)),
            **self.generations.entries(self.generation, None if self.thorough else wanted),
        }

    def _touched(self) -> set[str]:
        """Whatever the registry says has changed, in case the difference lacks it."""
        if self.thorough or not self.active:
            return set()
        since = self.active.manifest
        return self.registry.touched_since(since.content if self.generation.kind == "content" else since.restrictions)

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        return list(dict.fromkeys(mismatches(self.index, self.content, self.examined)))

    def misread(self, aspect: str) -> list[Offender]:
        return [Offender(found.path, found.problem) for found in self.mismatches if found.aspect == aspect]

    def fault_metrics(self, faults: int) -> dict[str, float]:
        """Faults in a clone may come from its parent's files, which a fresh build leaves behind."""
        return {"misread": faults, "inherited_faults": 0 if self.generation.whole else faults}
