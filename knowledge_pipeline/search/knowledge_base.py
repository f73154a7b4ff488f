"""The Python interface for applications."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import get_args

from msgspec import Struct

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.engines.base import Index, IndexGone
from knowledge_pipeline.engines.select import open_engine
from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import PipelineError, UsageError, suggest
from knowledge_pipeline.model.rows import Filter, Terms
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.search.citations import Passage, open_citation
from knowledge_pipeline.search.guard import Overlay
from knowledge_pipeline.search.hits import Citation, Hit, Results
from knowledge_pipeline.search.ranking import Mode, rank
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.store.catalog import Store

MAX_HITS = 1000
MAX_QUERY_CHARACTERS = 10_000


class _View(Struct, frozen=True):
    """One generation, with what has been taken away from it up to two table versions."""

    index: Index
    encoder: Callable[[], Encoder]
    overlay: Overlay
    versions: tuple[int, int]


class KnowledgeBase:
    """Searches one collection. It follows new releases and restrictions by itself, and threads may share it."""

    def __init__(self, store: Store, collection: str | None = None) -> None:
        self.store = store
        self.collection = store.settings.collection(collection)
        self._engine = open_engine(store, self.collection)
        self._view: _View | None = None
        self._refreshing = threading.Lock()

    @classmethod
    def open(cls, config: str | os.PathLike[str] | None = None, collection: str | None = None) -> "KnowledgeBase":
        """`config` defaults to `KP_CONFIG`, then to `knowledge.toml` in the current folder."""
        return cls(Store(load_settings(config)), collection)

    def search(
        self,
        query: str,
        principals: Iterable[str] = (),
        k: int = 10,
        mode: Mode = "hybrid",
        *,
        tags: Iterable[str] = (),
    ) -> Results:
        """The best `k` passages among those that the principals, or `everyone`, may read."""
        query, held = normalize(query).strip(), held_by(_listed(principals))
        if mode not in get_args(Mode):
            raise UsageError(f"Unknown mode {mode!r}. {suggest(mode, get_args(Mode))}")
        if not 1 <= k <= MAX_HITS:
            raise UsageError(f"k must be between 1 and {MAX_HITS}.")
        if not 0 < len(query) <= MAX_QUERY_CHARACTERS:
            raise UsageError(f"A query needs between 1 and {MAX_QUERY_CHARACTERS:,} characters.")
        asked = Filter(must=tuple(Terms("tags", frozenset([tag])) for tag in _listed(tags)))
        while True:
            generation = self._active()
            try:
                view = self._current(generation)
                found = rank(view.index, view.encoder, query, view.overlay.filter(held, utc_now()) & asked, mode, k)
                return Results(generation, [Hit.of(scored) for scored in found])
            except IndexGone:
                if self._active() == generation:  # else it was retired meanwhile, and the next one answers
                    raise

    def cite(self, citation: Citation | str, principals: Iterable[str] = ()) -> Passage:
        """The cited passage as it stood in the cited revision. Raises `NotFound` if it is unknown or forbidden."""
        name = citation if isinstance(citation, str) else citation.id
        return open_citation(self.store, self.collection, name, held_by(_listed(principals)), utc_now())

    def _active(self) -> str:
        if generation := self._engine.active():
            return generation
        raise PipelineError(f"The collection {self.collection} has no active release. Run `kp sync`.")

    def _current(self, generation: str) -> _View:
        with self._refreshing:
            view, versions = self._view, (self.store.versions.version(), self.store.decisions.version())
            if view and view.index.meta.generation == generation:
                if view.versions == versions:
                    return view
                index, encoder = view.index, view.encoder
            else:
                index = self._engine.open(generation)
                encoder = cache(lambda: encoder_for(index.meta.contracts.model, self.store.settings))
            self._view = _View(
                index, encoder, Overlay.load(self.store, self.collection, index.meta, utc_now()), versions
            )
            return self._view


def _listed(values: Iterable[str]) -> list[str]:
    """A lone string is one value, not its letters."""
    return [normalize(value) for value in ([values] if isinstance(values, str) else values)]
