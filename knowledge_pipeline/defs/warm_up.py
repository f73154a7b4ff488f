"""Loads what later stages need while the earlier ones run. A stage meets any fault again, and reports it."""

import threading
from collections.abc import Collection
from contextlib import suppress

from knowledge_pipeline.encoder.select import known_card
from knowledge_pipeline.encoder.tokens import Counting
from knowledge_pipeline.workers.run import Run


def warm_up_model(run: Run, *, lasting: bool = False) -> None:
    """A `lasting` process would need the full tokenizer sooner or later, and one sync would wait a second for it."""

    def load() -> None:
        with suppress(Exception):
            (encoder := run.encoder()).warm_up()
            if lasting and isinstance(encoder, Counting):
                encoder.tokenizer()

    if known_card(run.settings):
        threading.Thread(target=load).start()


def warm_up_tables(run: Run, sources: Collection[str]) -> None:
    """Finding where the keys of a large table lie takes a while, and polars does it without the interpreter."""

    def load() -> None:
        with suppress(Exception):
            for source in sources:
                store, collection = run.store, run.settings.sources[source].collection
                store.canonical[run.settings.tenant_of(source)].having([])
                store.entries[collection].scan()
                store.chunks[store.place_of(source)].having([])
                if contracts := run.contracts(collection):
                    store.embeddings[contracts.tenant, contracts.model.contract].having([])

    threading.Thread(target=load).start()
