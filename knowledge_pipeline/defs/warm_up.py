"""Loads the model while the stages that do not need it run."""

import threading
from contextlib import suppress

from knowledge_pipeline.encoder.select import known_card
from knowledge_pipeline.workers.run import Run


def warm_up_model(run: Run) -> None:
    def load() -> None:
        with suppress(Exception):  # the stage that needs it will meet the same fault, and report it
            run.encoder().warm_up()

    if known_card(run.settings):
        threading.Thread(target=load).start()
