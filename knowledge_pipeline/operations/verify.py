"""Checks the blobs, the tables, the manifest and the active index against each other. It changes nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl
from deltalake.exceptions import DeltaError
from msgspec import Struct

from knowledge_pipeline.engines.readback import mismatches
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.canonical import span_text
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.releases import Entry, Generation, Offender
from knowledge_pipeline.operations.replay import against_record
from knowledge_pipeline.operations.strays import stray_aliases
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.generations import generation_number
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.restrictions import outstanding
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.spread import overlapped

_FROM_BACKUP = "Restore the store from a backup, or point `store` at a new place and run `kp sync`."


class Check(Struct, frozen=True):
    name: str
    collection: str | None
    checked: int
    unit: str
    problems: list[Offender]
    next_action: str


class Verification(Struct, frozen=True):
    ok: bool
    checks: list[Check]


def verify(run: Run, collections: list[str]) -> Verification:
    counts = Counter[str]()

    def check(
        name: str, collection: str | None, unit: str, advice: str, look: Callable[[], Iterator[Offender]]
    ) -> Check:
        counts.clear()
        problems = []
        try:
            with run.progress(f"Verifying {name}", None):
                for problem in look():
                    problems.append(problem)
        except (PipelineError, OSError, DeltaError, pl.exceptions.PolarsError) as error:
            problems.append(Offender(collection or name, str(error)))
        return Check(name, collection, counts[unit], unit, list(dict.fromkeys(problems)), advice if problems else "")

    checks = [check("tables", None, "row", _FROM_BACKUP, lambda: _tables(run, counts))]
    for collection in collections:
        of = _Collection(run, collection, counts)
        checks += [
            check("blobs", collection, "blob", "`kp sync --full` captures them again.", of.blobs),
            check("chunks", collection, "chunk", _FROM_BACKUP, of.chunks),
            check("manifest", collection, "document", "Run `kp sync --full`.", of.manifest),
            check("index", collection, "chunk", "`kp sync --full` rebuilds it from the tables.", of.index),
        ]
    if strays := stray_aliases(run):
        left = [Offender(alias.place, "is no longer in the settings") for alias in strays]
        checks.append(Check("aliases", None, len(left), "stray", left, "Put the settings back, or run `kp retire`."))
    return Verification(not any(found.problems for found in checks), checks)


def _tables(run: Run, counts: Counter[str]) -> Iterator[Offender]:
    """Reads every column of every data file, one file at a time."""
    for table in run.store.tables:
        for file in table.files():
            path, logged = file.path, file.rows
            try:
                counts["row"] += (read := len(table.scan_files([file]).collect()))
                if read != logged:
                    yield Offender(f"{table.name}/{path}", f"has {read:,} rows, and its log says {logged:,}")
            except PipelineError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
                yield Offender(f"{table.name}/{path}", "is missing or damaged")


class _Collection:
    def __init__(self, run: Run, name: str, counts: Counter[str]) -> None:
        self._run, self._name, self._counts = run, name, counts

    @cached_property
    def _active(self) -> Generation | None:
        return self._run.active(self._name)

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return self._run.generations(self._name).entries(self._active) if self._active else {}

    @cached_property
    def _registry(self) -> Registry:
        return Registry.newest(self._run.store, self._name, self._run.now)

    def blobs(self) -> Iterator[Offender]:
        """Of all that serves, and of all that is in force and so may serve next."""
        entries = [*self._entries.values(), *self._registry.served()[0].values()]
        store, paths = self._run.store, {entry.version.raw_digest: entry.path for entry in entries}

        def fault(digest: str) -> Offender | None:
            try:
                store.blob(store.settings.collections[self._name].tenant, digest)
            except PipelineError as error:
                return Offender(paths[digest], str(error))
            return None

        self._counts["blob"] += len(paths)
        yield from filter(None, overlapped(fault, paths, lambda _: 0, store.distant))

    def chunks(self) -> Iterator[Offender]:
        """Each is the text of its spans in the stored parse, and has a vector."""
        if not self._active:
            return
        content = Content(self._run.store, self._active.manifest.contracts)
        for group in by_size(self._entries.values()):
            parses, chunks = content.canonical(group), content.chunks(group)
            for entry in group:
                if not (parse := parses.get(entry.version.parse_key)):
                    yield Offender(entry.path, "has no stored parse")
                    continue
                elements = {element.id: element for element in parse.elements}
                for chunk in chunks.get(entry.version.representation_id, ()):
                    self._counts["chunk"] += 1
                    whole = all(span.element in elements for span in chunk.spans)
                    if not whole or span_text(elements, chunk.spans) != chunk.text:
                        yield Offender(entry.path, "has a chunk that is not the text of its spans")
                    if ids.text_digest(chunk.prefix + chunk.text) != chunk.input_digest:
                        yield Offender(entry.path, "has a chunk whose vector is of another text")
            content.vectors([chunk.input_digest for own in chunks.values() for chunk in own])

    def manifest(self) -> Iterator[Offender]:
        if not self._active:
            return
        self._counts["document"] = len(self._entries)
        for name, version in self._active.manifest.tables.items():
            if any(table.name == name and table.version() < version for table in self._run.store.tables):
                yield Offender(name, f"is older than version {version}, which the manifest names")
        yield from against_record(self._run, self._name, self._active)[2]

    def index(self) -> Iterator[Offender]:
        if not (active := self._active):
            return
        engine, generations = self._run.engine(self._name), self._run.generations(self._name)
        last = generations.last_published()
        if (pointer := engine.active()) is None or (
            last and generation_number(pointer) < generation_number(last.generation)
        ):
            yield Offender("the pointer", f"names {pointer or 'nothing'}, and not the last release")
        engine.check(active.generation)
        index = engine.open(active.generation)
        self._counts["chunk"] = held = index.count()
        if held != active.chunks:
            yield Offender(active.generation, f"has {held:,} chunks in the engine and {active.chunks:,} on record")
        if index.meta.contracts != active.manifest.contracts:
            yield Offender(active.generation, "names other contracts in the engine than in its manifest")
        content = Content(self._run.store, active.manifest.contracts)
        yield from (Offender(found.path, found.problem) for found in mismatches(index, content, self._entries))
        for key in outstanding(generations, active, self._registry):
            yield Offender(self._entries[key].path, "has a restriction that is not released yet; `kp sync` releases it")
