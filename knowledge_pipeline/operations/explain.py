"""The state, history and lineage of whatever a path or an id names. It shows no text of any document."""

import re
from datetime import datetime
from itertools import groupby

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.canonical import Span
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.records import Chunk, Registration, Version
from knowledge_pipeline.model.releases import Manifest
from knowledge_pipeline.operations import duplicates
from knowledge_pipeline.operations.generations import Listed, describe
from knowledge_pipeline.operations.lifecycle import Lifecycle, StateName, file_state
from knowledge_pipeline.operations.lookup import find_chunks, find_documents, spellings
from knowledge_pipeline.operations.subjects import find_objects
from knowledge_pipeline.stages.capture.scan import scan
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.generations import generation_name
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_MAX_DOCUMENTS = 20  # a digest or an element may stand in thousands


class Link(Struct, frozen=True):
    """One chunk, and the spans of elements that it was cut from."""

    chunk_id: str
    spans: tuple[Span, ...]
    place: str
    input_digest: str


class Lineage(Struct, frozen=True, kw_only=True):
    chunks: list[Link]
    representation_id: str
    document_version_id: str
    parse_key: str
    raw_digest: str
    source_revision: str
    run_id: str  # the run that captured these bytes


class Revisions(Struct, frozen=True, kw_only=True):
    """Each changes on its own. Access and metadata are counted from 1."""

    source: str
    business: str | None
    access: int
    metadata: int
    parser: str | None
    chunker: str | None
    embedding: str | None


class Locator(Struct, frozen=True):
    source_object_id: str
    path: str
    change: str
    state: str
    evidence: str | None
    at: datetime
    run_id: str


class VersionState(Struct, frozen=True, kw_only=True):
    document_version_id: str
    parent_version_id: str | None
    representation_id: str
    revision: str | None
    state: StateName
    recorded_at: datetime


class Item(Struct, frozen=True, kw_only=True):
    """A document, or a file that never became one."""

    collection: str
    source: str
    path: str
    state: StateName
    reason: str
    document_id: str | None = None
    serving: str | None = None  # the version that the active generation holds
    access: Access | None = None
    hold: str | None = None
    lineage: Lineage | None = None
    revisions: Revisions | None = None
    locators: list[Locator] = []
    versions: list[VersionState] = []
    decisions: list[Decision] = []
    relations: list[duplicates.Link] = []


class GenerationItem(Struct, frozen=True):
    collection: str
    summary: Listed
    manifest: Manifest


class Explanation(Struct, frozen=True):
    subject: str
    items: list[Item]
    generations: list[GenerationItem]


def explain(run: Run, collections: list[str], subject: str) -> Explanation:
    items, generations = [], []
    for collection in collections:
        registry = Registry.newest(run.store, collection, run.now)
        documents = find_documents(run, registry, subject) or _of_run(registry, subject)
        found = [_document(run, collection, registry, key, subject) for key in documents[:_MAX_DOCUMENTS]]
        known = {(item.source, item.path) for item in found if item is not None and item.state != "RETIRED"}
        files = _files(run, collection, subject)
        items += [f for f in files if (f.source, f.path) not in known and not (found and f.state == "RETIRED")]
        items += filter(None, found)
        generations += _generations(run, collection, subject)
    if not (items or generations) and not (items := _discovered(run, collections, subject)):
        find_objects(Registry.newest(run.store, collections[0], run.now), subject)  # raises, with the nearest path
    return Explanation(subject, items, generations)


def _of_run(registry: Registry, run_id: str) -> list[str]:
    rows = registry.history().filter(pl.col("run_id") == pl.lit(run_id)).sort("path")
    return list(dict.fromkeys(rows.select("document_id").collect().to_series()))


def _generations(run: Run, collection: str, subject: str) -> list[GenerationItem]:
    name = generation_name(int(number[1])) if (number := re.fullmatch(r"g(\d{1,18})", subject)) else ""
    found = run.store.generations[collection].current(
        (pl.col("generation") == pl.lit(name)) | (pl.col("run_id") == pl.lit(subject))
    )
    summaries = describe(run, collection, found) if found else []
    return [GenerationItem(collection, summary, g.manifest) for summary, g in zip(summaries, found, strict=True)]


def _files(run: Run, collection: str, subject: str) -> list[Item]:
    """Files that capture has seen and the registry does not hold: excluded ones, and those still on their way."""
    items = []
    for source in run.settings.sources_of(collection):
        at_path = among("path", spellings(run, source, subject))
        registered = set(
            run.store.registry(source).latest().filter(at_path, pl.col("state") != "deleted").collect()["path"]
        )
        for snapshot in run.store.snapshots[run.store.place_of(source)].current(at_path):
            if snapshot.path not in registered:
                name, reason = file_state(run, source, snapshot)
                items.append(Item(collection=collection, source=source, path=snapshot.path, state=name, reason=reason))
    return items


def _discovered(run: Run, collections: list[str], subject: str) -> list[Item]:
    """The last resort, since it lists the sources."""
    return [
        Item(
            collection=collection,
            source=source,
            path=listed.item.path,
            state="EXCLUDED" if listed.excluded else "DISCOVERED",
            reason=listed.excluded or "its source lists it; the next sync reads it",
        )
        for collection in collections
        for source in run.settings.sources_of(collection)
        for paths in [spellings(run, source, subject)]
        for listed in scan(run, source).changed
        if listed.item.path in paths
    ]


def _document(run: Run, collection: str, registry: Registry, document_id: str, subject: str) -> Item | None:
    life = Lifecycle(run, collection, registry, document_id)
    if not life.rows:  # its files have since joined another document
        return None
    history = from_frame(Registration, registry.history().filter(document_id=document_id).sort("seq").collect())
    versions = {row.version.representation_id: (row, row.version) for row in history if row.version}
    # A text that returns is listed again, so that its earlier entry stays as it was.
    occurrences = {(v.representation_id, v.recorded_at): (row, v) for row in history if (v := row.version)}
    row, (state, reason) = life.row, life.of_document()
    named = [chunk for chunk in find_chunks(run, registry, subject) if chunk.document_id == document_id]
    lineage = revisions = None
    if versions:
        holder, version = versions[_meant(subject, named, versions, life)]
        chunks = [chunk for chunk in named if chunk.representation_id == version.representation_id]
        chunker = chunks[0].chunker if chunks else life.active.manifest.contracts.chunker if life.active else None
        chunks = chunks or _chunks(run, holder, version, chunker)
        lineage = _lineage(run, history, holder, version, chunks)
        revisions = _revisions(run, life, history, holder, version, chunks)
    at_paths = (pl.col("source") == row.source) & among("path", {past.path for past in history})
    decisions = run.store.decisions[collection]
    return Item(
        collection=collection,
        source=row.source,
        path=row.path,
        state=state,
        reason=reason,
        document_id=document_id,
        serving=life.serving.version.document_version_id if life.serving else None,
        access=row.access,
        hold=row.hold.reason if row.hold and not registry.approved(row.hold.finding) else None,
        lineage=lineage,
        revisions=revisions,
        locators=_locators(history),
        versions=[
            VersionState(
                document_version_id=version.document_version_id,
                parent_version_id=version.parent_version_id,
                representation_id=version.representation_id,
                revision=version.metadata.revision,
                state=life.of_version(holder, version).name if versions[key][1] == version else "SUPERSEDED",
                recorded_at=version.recorded_at,
            )
            for (key, _), (holder, version) in occurrences.items()
        ],
        decisions=decisions.read(
            decisions.scan()
            .filter((pl.col("document_id") == document_id) | (pl.col("other_document_id") == document_id) | at_paths)
            .sort("seq")
        ),
        relations=duplicates.relations_of(run, collection, document_id),
    )


def _meant(
    subject: str, chunks: list[Chunk], versions: dict[str, tuple[Registration, Version]], life: Lifecycle
) -> str:
    """The representation that the subject names. Among several, the one that serves, else the newest."""
    named = [
        key
        for key, (_, v) in versions.items()
        if any(id.startswith(subject) for id in (key, v.document_version_id, v.parse_key, v.raw_digest))
        or any(chunk.representation_id == key for chunk in chunks)
    ] or list(versions)
    serving = life.serving.version.representation_id if life.serving else ""
    return serving if serving in named else named[-1]


def _chunks(run: Run, row: Registration, version: Version, preferred: str | None) -> list[Chunk]:
    table = run.store.chunks[run.store.place_of(row.source)]
    chunks = table.read(table.having([version.representation_id]).sort("seq"))
    chunker = preferred if any(chunk.chunker == preferred for chunk in chunks) else chunks and chunks[-1].chunker
    return sorted((chunk for chunk in chunks if chunk.chunker == chunker), key=lambda chunk: chunk.ordinal)


def _lineage(
    run: Run, history: list[Registration], row: Registration, version: Version, chunks: list[Chunk]
) -> Lineage:
    snapshots = run.store.snapshots[run.store.place_of(row.source)].scan()
    captures = snapshots.filter(among("path", {past.path for past in history}), raw_digest=version.raw_digest)
    return Lineage(
        chunks=[
            Link(c.chunk_id, c.spans, str(c.places[0].through(c.places[-1])) if c.places else "", c.input_digest)
            for c in chunks
        ],
        representation_id=version.representation_id,
        document_version_id=version.document_version_id,
        parse_key=version.parse_key,
        raw_digest=version.raw_digest,
        source_revision=version.source_revision,
        run_id=next(iter(captures.sort("seq").select("run_id").collect().to_series()), row.run_id),
    )


def _revisions(
    run: Run, life: Lifecycle, history: list[Registration], row: Registration, version: Version, chunks: list[Chunk]
) -> Revisions:
    tenant = run.settings.tenant_of(row.source)
    own = [past for past in history if past.source_object_id == row.source_object_id and past.seq <= row.seq]
    parsers = run.store.canonical[tenant].having([version.parse_key]).select("parser").collect()
    model = life.active.manifest.contracts.model if life.active and chunks else None
    return Revisions(
        source=version.source_revision,
        business=version.metadata.revision,
        access=_count_changes([past.access for past in own]),
        metadata=_count_changes([past.version.metadata for past in own if past.version]),
        parser=next(iter(parsers.to_series()), None),
        chunker=chunks[0].chunker if chunks else None,
        embedding=f"{model.name}/{model.contract}" if model else None,
    )


def _count_changes(values: list[Struct]) -> int:
    return len(list(groupby(values)))


def _locators(history: list[Registration]) -> list[Locator]:
    """Each row at which a file came, moved, left or came back."""
    locators, last = [], dict[str, tuple[str, bool]]()
    for row in history:
        if last.get(row.source_object_id) != (where := (row.path, row.at_source)):
            last[row.source_object_id] = where
            locators.append(
                Locator(
                    row.source_object_id, row.path, row.change, row.state, row.evidence, row.recorded_at, row.run_id
                )
            )
    return locators
