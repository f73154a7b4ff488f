"""Searching the past: an embedded index of all versions, built from the tables on first use and kept up to date.

It holds released versions alone, and its rows hold no access. Each query works out which versions were in force then
and may be read today.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct

from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.engines.base import Index, IndexGone
from knowledge_pipeline.engines.embedded.engine import EmbeddedEngine
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.records import Chunk, Registration
from knowledge_pipeline.model.releases import Contracts, Cursor, Entry
from knowledge_pipeline.model.revocations import Revocations
from knowledge_pipeline.model.rows import Batch, Filter, IndexMeta, Terms, rows_of
from knowledge_pipeline.model.timeline import stretches
from knowledge_pipeline.search.citations import past_entries
from knowledge_pipeline.search.past import Past, version_key
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.generations import Generations, generation_name, generation_number
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.released import Released
from knowledge_pipeline.store.restrictions import is_ahead


def history_folder(settings: Settings, collection: str) -> Path:
    return settings.local_state / "history" / collection


class _State(Struct, frozen=True):
    versions: tuple[int, ...]  # of the tables that it was read from
    index: Index
    past: Past
    revocations: Revocations
    access: dict[str, Access]  # who may read each version today, by key


class History:
    def __init__(self, store: Store, collection: str) -> None:
        self._store, self._collection = store, collection
        self._folder = history_folder(store.settings, collection)
        self._engine = EmbeddedEngine(self._folder)
        self._state: _State | None = None
        self._refreshing = threading.Lock()

    def view(self, as_of: datetime, held: frozenset[str]) -> tuple[Index, Filter]:
        state = self._current()
        then = () if state.revocations.bars(held) else state.past.keys(as_of)
        keys = (key for key in then if key in state.access and state.access[key].permits(held))
        return state.index, Filter(must=(Terms("allow", frozenset(keys)),))

    def _current(self) -> _State:
        store = self._store
        with self._refreshing:
            versions = tuple(
                table.version() for table in (store.versions, store.decisions, store.marks, store.releases)
            )
            if not self._state or self._state.versions != versions:
                self._state = self._load(versions)
            return self._state

    def _load(self, versions: tuple[int, ...]) -> _State:
        store, generations = self._store, Generations(self._store, self._collection)
        if not (release := generations.last_published()):
            raise PipelineError(f"The collection {self._collection} has no active release. Run `kp sync`.")
        manifest = generations.get(release.generation).manifest
        today = Registry.newest(store, self._collection, utc_now())
        is_ahead(today.cursor, manifest.restrictions)  # raises if records were lost
        released = Released(store, self._collection, with_withdrawn=False)
        assert released.cursor
        purges = max((decision.seq for decision in today.decisions if decision.kind == "purge"), default=0)
        heads = {source: released.cursor.sources.get(source, 0) for source in today.cursor.sources}
        ready = Registry(store, self._collection, Cursor(heads, purges, released.cursor.at))
        rows = defaultdict(list)
        for row in from_frame(Registration, today.history().sort("seq").collect()):
            rows[row.source_object_id].append(row)
        pasts = ((past_entries(own, today.revocations, today.cursor.at), own) for own in rows.values())
        readable = (entry for past, own in pasts for entry in released.within_release(past, own))
        access = {version_key(entry): entry.access for entry in readable}
        rows_ready = {key: released.rows(own) for key, own in rows.items()}
        timelines = {key: stretches(own, today.cursor.at) for key, own in rows_ready.items()}
        entries = (
            Entry.of(own[-1], stretch.version)
            for key, own in rows_ready.items()
            for stretch in timelines[key]
            if own[-1].at_source
        )
        keyed = {version_key(entry): replace(entry, access=Access((version_key(entry),))) for entry in entries}
        contracts = replace(manifest.contracts, index=self._engine.contract, denied=())
        index = self._index(ready, contracts, list(keyed.values()))
        past = Past(today.documents().values(), timelines, today.supersessions)
        return _State(versions, index, past, today.revocations, access)

    def _index(self, ready: Registry, contracts: Contracts, entries: list[Entry]) -> Index:
        from filelock import FileLock

        self._store.settings.local_state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "build.lock"):
            cached, base = self._engine.active(), None
            touched: set[str] = set()
            try:
                index = self._engine.open(cached or "none")
                was = index.meta.restrictions
                if index.meta.contracts == contracts and was.decisions == ready.cursor.decisions:
                    if was == ready.cursor:
                        return index
                    if self._engine.can_clone(index.meta.generation):
                        base, touched = cached, ready.touched_since(was)
                        entries = [entry for entry in entries if entry.document_id in touched]
            except IndexGone:
                pass
            name = generation_name(generation_number(cached) + 1)
            self._engine.build(
                IndexMeta(name, contracts, ready.cursor), self._batches(contracts, entries), base, touched
            )
            self._engine.swap(cached, name)
            for old in set(self._engine.generations()) - {name}:
                self._engine.drop(old)
            return self._engine.open(name)

    def _batches(self, contracts: Contracts, entries: Iterable[Entry]) -> Iterator[Batch]:
        """A version from before a change of chunker or model keeps its chunks, and is encoded here."""
        content = Content(self._store, contracts)
        for group in by_size(entries):
            chunks = self._chunks(contracts, group)
            listed = [chunk for entry in group for chunk in chunks[entry.version.representation_id]]
            vectors = content.stored_vectors([chunk.input_digest for chunk in listed])
            if missing := {c.input_digest: c.prefix + c.text for c in listed if c.input_digest not in vectors}:
                encoded = encoder_for(contracts.model, self._store.settings).encode_documents(list(missing.values()))
                vectors |= {digest: vector.tobytes() for digest, vector in zip(missing, encoded, strict=True)}
            rows = [row for entry in group for row in rows_of(entry, chunks[entry.version.representation_id])]
            if rows:
                yield Batch(rows, np.stack([np.frombuffer(vectors[chunk.input_digest], "<f4") for chunk in listed]))

    def _chunks(self, contracts: Contracts, entries: list[Entry]) -> dict[str, list[Chunk]]:
        wanted = {entry.version.representation_id for entry in entries}
        sources = {entry.source for entry in entries}
        parts = [self._store.chunks[contracts.tenant, source].having(wanted) for source in sources]
        preferred = pl.col("chunker").sort_by(pl.col("chunker") == contracts.chunker, "seq").last()
        rows = pl.concat(parts).filter(pl.col("chunker") == preferred.over("representation_id"))
        chunks = defaultdict(list)
        for chunk in from_frame(Chunk, rows.sort("ordinal").collect()):
            chunks[chunk.representation_id].append(chunk)
        return chunks
