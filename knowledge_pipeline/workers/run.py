"""What one run of the pipeline carries from stage to stage."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import replace
from dataclasses import dataclass, field
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate

import polars as pl

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.select import configured_encoder, known_card
from knowledge_pipeline.engines.base import Engine
from knowledge_pipeline.engines.select import open_engine
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.releases import Contracts, Generation
from knowledge_pipeline.model.revocations import Revocations
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.sources.settling import Settling
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.generations import Generations, generation_number

CHUNKER_REVISION = 1  # raise it when `stages.chunk` cuts differently

type Advance = Callable[[int], None]
type Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Called with a label and a total, around a piece of long work."""


@contextmanager
def no_progress(label: str, total: int | None) -> Iterator[Advance]:
    yield lambda steps: None


@dataclass(frozen=True)
class Run:
    store: Store
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    now: datetime = field(default_factory=utc_now)
    full: bool = False  # trusts no file date and no mark, and reads the whole index back
    settling: Settling | None = None  # of a run that nobody started by hand
    progress: Progress = no_progress
    work: Counter[str] = field(default_factory=Counter)
    scans: dict[str, Any] = field(default_factory=dict)  # by source: what its plan has listed, for capture to use
    _engines: dict[str, Engine] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.store.settings

    def engine(self, collection: str) -> Engine:
        if collection not in self._engines:
            self._engines[collection] = open_engine(self.store, collection)
        return self._engines[collection]

    def generations(self, collection: str) -> Generations:
        return Generations(self.store, collection)

    def active(self, collection: str) -> Generation | None:
        """The generation that the pointer names or, if the pointer is lost or old, the one that was last published."""
        generations = self.generations(collection)
        name = self.engine(collection).active()
        self.store.news.notice(collection, name)
        if (release := generations.last_published()) and generation_number(release.generation) > generation_number(
            name
        ):
            name = release.generation
        try:
            return generations.get(name) if name else None
        except UsageError:
            raise PipelineError(
                f"The index of {collection} serves {name}, which the tables do not know: they are missing or older "
                "than the index. Check `store`. After restoring a backup, delete the index and run `kp sync`."
            ) from None

    def encoder(self) -> Encoder:
        if known_card(self.settings):
            return configured_encoder(self.settings)
        with self.progress(f"Preparing {self.settings.encoder.model} (once for each model)", None):
            return configured_encoder(self.settings)

    def contracts(self, collection: str) -> Contracts | None:
        """What the settings ask for today. None until this machine has prepared the model, which it does not do."""
        if not (card := known_card(self.settings)):
            return None
        max_tokens = min(self.settings.chunking.max_tokens, card.max_tokens)
        return Contracts(
            tenant=self.settings.collections[collection].tenant,
            chunker=ids.digest(CHUNKER_REVISION, max_tokens, card.tokenizer, card.document_prompt)[:16],
            max_tokens=max_tokens,
            model=card,
            index=self.engine(collection).contract,
            denied=self.denied(collection),
        )

    def denied(self, collection: str) -> tuple[str, ...]:
        """Our readers refuse those who are revoked everywhere. For other clients of an alias, each row denies them."""
        if self.settings.index == "embedded":
            return ()
        return tuple(
            sorted(Revocations(self.store.decisions[collection].current(pl.col("kind") == "revoke")).everywhere)
        )

    def under_todays_engine(self, collection: str, contracts: Contracts) -> Contracts:
        return replace(contracts, index=self.engine(collection).contract, denied=self.denied(collection))

    def check_files(self, collection: str) -> dict[str, str]:
        """The digest of each file that the gates read."""
        own = self.settings.collections[collection]
        named = {"gold": own.gold, "expectations": own.gates.expectations, "synonyms": own.search.synonyms}
        files = {key: self.settings.resolve(name) for key, name in named.items() if name}
        return {key: ids.bytes_digest(file.read_bytes()) if file.is_file() else "" for key, file in files.items()}

    def prepared_contracts(self, collection: str) -> Contracts:
        self.encoder()
        contracts = self.contracts(collection)
        assert contracts
        return contracts


def steadily[**P, T](read: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
    """For a function that reads much, takes no lock and does not need what is committed while it runs."""

    @wraps(read)
    def steady(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with run.store.steady():
            return read(run, *args, **kwargs)

    return steady
