"""Rebuilds a generation from its manifest, in a scratch engine that never serves, and compares the two."""

import hashlib
from collections.abc import Iterator
from copy import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct

from knowledge_pipeline.engines.base import Index, IndexGone
from knowledge_pipeline.engines.readback import mismatches
from knowledge_pipeline.model.force import restricted
from knowledge_pipeline.model.releases import Entry, Generation, Offender
from knowledge_pipeline.model.rows import Batch, IndexMeta
from knowledge_pipeline.operations.diff.generations import aspects
from knowledge_pipeline.operations.generations import incomplete, purged_documents
from knowledge_pipeline.operations.rollback import as_allowed
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.restrictions import may_differ
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.spread import Cores


class Replay(Struct, frozen=True, kw_only=True):
    generation: str
    same: bool  # apart from what was purged
    documents: int
    chunks: int
    digest: str  # of the rebuilt rows and vectors
    compared_with_engine: bool  # false once it is retired: then only its recorded documents and counts are compared
    purged: list[str]
    differences: list[Offender]


def replay(run: Run, collection: str, name: str) -> Replay:
    from knowledge_pipeline.engines.embedded.engine import EmbeddedEngine

    generation = run.generations(collection).get(name)
    entries, purged, differences = against_record(run, collection, generation)
    manifest, content = generation.manifest, Content(run.store, generation.manifest.contracts)

    def batches() -> Iterator[Batch]:
        with run.progress(f"Replaying {generation.generation}", generation.chunks) as advance:
            for batch in content.batches(entries.values()):
                yield batch
                advance(len(batch.rows))

    with TemporaryDirectory(prefix="kp-replay-") as folder:
        scratch = EmbeddedEngine(Path(folder) / "index")
        with Cores() as cores:
            meta = IndexMeta(generation.generation, manifest.contracts, manifest.restrictions)
            scratch.build(meta, batches(), spread=cores.spread)
        rebuilt = scratch.open(generation.generation)
        digest, chunks = _digest(rebuilt), rebuilt.count()
        differences += [Offender(m.path, f"{m.problem}, once rebuilt") for m in mismatches(rebuilt, content, entries)]
    try:
        original = run.engine(collection).open(generation.generation)
        differences += [Offender(m.path, m.problem) for m in mismatches(original, content, entries)]
        if not purged and original.count() != chunks:
            differences.append(Offender(generation.generation, f"has {original.count():,} chunks in the engine"))
        in_engine = True
    except IndexGone:
        in_engine = False
    return Replay(
        generation=generation.generation,
        same=not differences,
        documents=len(entries),
        chunks=chunks,
        digest=digest,
        compared_with_engine=in_engine,
        purged=sorted(purged),
        differences=list(dict.fromkeys(differences)),
    )


def against_record(
    run: Run, collection: str, generation: Generation
) -> tuple[dict[str, Entry], set[str], list[Offender]]:
    """The entries that its manifest gives, the documents purged since, and how its own record differs."""
    holdings = run.generations(collection).holdings(generation)
    recorded = {key: row.entry for key, row in holdings.items() if row.entry}
    derived, lacking = _derive(run, collection, generation), incomplete(run, generation, holdings)
    differing = {key for key in {*recorded, *derived} if _unmarked(recorded.get(key)) != _unmarked(derived.get(key))}
    since = purged_documents(run, collection, generation)
    purged = (lacking | differing) & since
    # A purge erases a document from the record too, so only the count shows that it was there.
    if 0 < generation.documents - len(holdings) <= len(since - holdings.keys()):
        purged |= since - holdings.keys()
    differences = [Offender(recorded[key].path, "lacks chunks in the tables") for key in sorted(lacking - purged)]
    for key in sorted(differing - purged):
        how = ", ".join(aspects(recorded.get(key), derived.get(key)))
        differences.append(Offender((recorded.get(key) or derived[key]).path, f"differs from its record ({how})"))
    counted = (len(holdings), sum(row.chunks for row in holdings.values()))
    if not purged and counted != (generation.documents, generation.chunks):
        differences.append(Offender(generation.generation, "has other totals than its documents add up to"))
    marks = {key: entry.stale_since for key, entry in recorded.items()}
    return (
        {key: replace(entry, stale_since=marks.get(key)) for key, entry in derived.items() if key not in purged},
        purged,
        differences,
    )


def _unmarked(entry: Entry | None) -> Entry | None:
    """`stale_since` tells what was known beside the content, and is taken from the record."""
    return entry and replace(entry, stale_since=None)


def _derive(run: Run, collection: str, generation: Generation) -> dict[str, Entry]:
    """Works its entries out again from the registry and the decisions, as they stood at its cursors."""
    generations, narrowings = run.generations(collection), []
    while generation.kind in ("restriction", "restore") and generation.parent:
        narrowings.append(generation)
        generation = generations.get(generation.parent)
    registry = Registry(run.store, collection, generation.manifest.restrictions)
    if generation.kind == "rollback":
        entries = as_allowed(_derive(run, collection, generations.get(generation.judged_as)), registry)
    else:
        entries, unclear = registry.served()
        if unclear and generation.parent:  # versions in no clear order leave what served before
            entries |= generations.entries(generations.get(generation.parent), unclear)
            _narrow(entries, set(unclear), registry)
    for narrowing in reversed(narrowings):
        registry = Registry(run.store, collection, narrowing.manifest.restrictions)
        _narrow(entries, may_differ(generations, generation, registry, generation.manifest.restrictions), registry)
        generation = narrowing
    return entries


def _narrow(entries: dict[str, Entry], document_ids: set[str], registry: Registry) -> None:
    rows = registry.documents(document_ids)
    for key in document_ids & entries.keys():
        if kept := restricted(entries.pop(key), rows[key], registry.revocations, registry.cursor.at):
            entries[key] = kept


def _digest(index: Index) -> str:
    """The same for the same rows and vectors, in whatever order they lie."""
    rows = (
        hashlib.sha256(msgspec.json.encode(row, order="sorted") + vector.tobytes()).digest()
        for batch in index.read()
        for row, vector in zip(*batch, strict=True)
    )
    return hashlib.sha256(b"".join(sorted(rows))).hexdigest()[:32]
