"""The Python interface for applications."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from msgspec import Struct

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.engines.base import Index, IndexGone
from knowledge_pipeline.engines.select import open_engine
from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import PipelineError, pipeline_errors
from knowledge_pipeline.search.answer import Answerer, Request
from knowledge_pipeline.search.citations import Passage, open_citation
from knowledge_pipeline.search.filters import FieldValues, When, listed, moment, of_dates, of_fields, of_values
from knowledge_pipeline.search.guard import Overlay
from knowledge_pipeline.search.history import History
from knowledge_pipeline.search.hits import Citation, Results
from knowledge_pipeline.search.ranking import Mode
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.generations import Generations
from knowledge_pipeline.store.restrictions import is_outdated
from knowledge_pipeline.store.table import Table


class _View(Struct, frozen=True):
    """One generation, with what has been taken away from it up to some table versions."""

    index: Index
    encoder: Callable[[], Encoder]
    overlay: Overlay
    versions: tuple[int, ...]
    reopened: int


class KnowledgeBase:
    """Searches one collection. It follows new releases and restrictions by itself, and threads may share it."""

    def __init__(self, store: Store, collection: str | None = None) -> None:
        self.store = store
        self.collection = store.settings.collection(collection)
        self._engine = open_engine(store, self.collection)
        self._answerer = Answerer(store.settings, self.collection)
        self._history = History(store, self.collection)
        self._view: _View | None = None
        self._refreshing = threading.Lock()

    @classmethod
    def open(cls, config: str | os.PathLike[str] | None = None, collection: str | None = None) -> KnowledgeBase:
        """`config` defaults to `KP_CONFIG`, then to `knowledge.toml` in the current folder."""
        return cls(Store(load_settings(config)), collection)

    @pipeline_errors()
    def search(
        self,
        query: str,
        principals: Iterable[str] = (),
        k: int = 10,
        mode: Mode = "hybrid",
        *,
        tags: Iterable[str] = (),
        sources: Iterable[str] = (),
        paths: Iterable[str] = (),
        classes: Iterable[str] = (),
        languages: Iterable[str] = (),
        fields: FieldValues | None = None,
        modified_after: When | None = None,
        modified_before: When | None = None,
        neighbours: int = 0,
        as_of: When | None = None,
        rerank: bool | None = None,
    ) -> Results:
        """The best `k` passages among those that the principals, or `everyone`, may read.

        A document needs every one of `tags`, and any one value of each other filter. `paths` are files or folders.
        `neighbours` adds that many passages on each side of a hit. `as_of` searches what was in force then.
        A time without a zone is in the project's. `rerank=False` skips the collection's reranker.
        """
        settings, held = self.store.settings, held_by(listed(principals))
        request = Request.checked(query, k, mode, neighbours, rerank)
        asked = (
            of_values(tags=tags, sources=sources, paths=paths, classes=classes, languages=languages)
            & of_fields(fields or {})
            & of_dates(modified_after, modified_before, settings.timezone)
        )
        if as_of is not None:
            index, in_force = self._history.view(moment(as_of, settings.timezone), held)
            encoder = partial(encoder_for, index.meta.contracts.model, settings)
            return Results(self._active(), self._answerer.answer(index, encoder, request, in_force & asked))
        while True:
            generation = self._active()
            try:
                view = self._current(generation)
                guard = view.overlay.filter(held, now := utc_now())
                hits = self._answerer.answer(view.index, view.encoder, request, guard & asked)
                return Results(generation, [view.overlay.marked(hit, now) for hit in hits])
            except IndexGone:
                if self._active() == generation:  # else it was retired meanwhile, and the next one answers
                    raise

    @pipeline_errors()
    def cite(self, citation: Citation | str, principals: Iterable[str] = ()) -> Passage:
        """The cited passage as it stood in the cited revision. Raises `NotFound` if it is unknown or forbidden."""
        name = citation if isinstance(citation, str) else citation.id
        return open_citation(self.store, self.collection, name, held_by(listed(principals)), utc_now())

    def _active(self) -> str:
        if generation := self._engine.active():
            return generation
        raise PipelineError(f"The collection {self.collection} has no active release. Run `kp sync`.")

    def _current(self, generation: str) -> _View:
        with self._refreshing:
            tables: list[Table[Any]] = [
                self.store.versions,
                self.store.decisions,
                *[self.store.releases] * self.store.has_own_index,
            ]
            view, versions = self._view, tuple(table.version() for table in tables)
            # A store that was restored or built again uses the same names and numbers for other things.
            reopened = self.store.versions.reopened + self.store.decisions.reopened
            if view and (view.index.meta.generation, view.reopened) == (generation, reopened):
                if view.versions == versions:
                    return view
                index, encoder = view.index, view.encoder
            else:
                index = self._engine.open(generation)
                encoder = cache(lambda: encoder_for(index.meta.contracts.model, self.store.settings))
            overlay = Overlay.load(self.store, self.collection, index.meta, utc_now())
            if self.store.has_own_index and is_outdated(Generations(self.store, self.collection), generation):
                raise IndexGone(generation, "another machine has released newer content")
            self._view = _View(index, encoder, overlay, versions, reopened)
            return self._view
