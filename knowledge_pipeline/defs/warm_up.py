"""Loads the model and Great Expectations while the stages that do not need them run."""

import threading
from contextlib import suppress
from multiprocessing import active_children
from multiprocessing.util import Finalize

from knowledge_pipeline.encoder.select import known_card
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.workers.run import Run


def warm_up_model(run: Run) -> None:
    def load() -> None:
        with suppress(Exception):  # the stage that needs it will meet the same fault, and report it
            run.encoder().warm_up()

    if known_card(run.settings):
        threading.Thread(target=load).start()


def warm_up_gates() -> None:
    """Dagster starts a run with `multiprocessing`, and such a process would wait for this idle worker for ever."""
    before = active_children()
    expectations.warm_up()
    for worker in set(active_children()).difference(before):
        Finalize(None, worker.kill, exitpriority=0)
