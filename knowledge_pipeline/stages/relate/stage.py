"""Relates documents whose texts repeat each other."""

from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window


def _inputs(run: Run, collection: str) -> Inputs:
    return Inputs("", {source: run.store.registry(source).head() for source in run.settings.sources_of(collection)})


def _work(run: Run, collection: str, window: Window) -> Done:
    return Done()


RELATE = Stage("relate", _inputs, _work, by_collection=True)
