"""Compares two generations."""

from typing import Any

import msgspec
import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.releases import Entry, Generation
from knowledge_pipeline.operations.diff.settings import Setting, differences
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.generations import generation_number
from knowledge_pipeline.workers.run import Run


class DocumentState(Struct, frozen=True):
    path: str
    document_version_id: str
    access: Access


class DocumentChange(Struct, frozen=True):
    document_id: str
    path: str
    changes: list[str]
    before: DocumentState | None
    after: DocumentState | None


class GenerationDiff(Struct, frozen=True):
    before: str
    after: str
    contracts: list[Setting]
    documents: list[DocumentChange]
    unchanged: int


def aspects(old: Entry | None, new: Entry | None) -> list[str]:
    """The ways in which two entries of one document differ."""
    if not (old and new):
        return ["added" if new else "removed"]
    same_version = old.version.document_version_id == new.version.document_version_id
    found = {
        "content": not same_version,
        "reparsed": same_version and old.version.representation_id != new.version.representation_id,
        "renamed": old.path != new.path,
        "access": old.access != new.access,
        "metadata": old.version.metadata != new.version.metadata,
        "expiry": old.expires_at != new.expires_at,
        "staleness": old.stale_since != new.stale_since,
    }
    return [name for name, differs in found.items() if differs] or ["source details"]


def diff_generations(run: Run, collection: str, names: list[str]) -> GenerationDiff:
    generations = run.generations(collection)
    before, after = _two_generations(run, collection, names)
    left, right = (generations.held(side).select("document_id", "entry") for side in (before, after))
    joined = left.join(right, on="document_id", how="full", coalesce=True)
    keys = joined.filter(pl.col("entry").ne_missing(pl.col("entry_right"))).select("document_id").collect().to_series()
    old, new = generations.entries(before, keys), generations.entries(after, keys)
    documents = [
        DocumentChange(
            key,
            (new.get(key) or old[key]).path,
            aspects(old.get(key), new.get(key)),
            _state(old.get(key)),
            _state(new.get(key)),
        )
        for key in keys
    ]
    contracts = differences(_contracts(before), _contracts(after))
    documents.sort(key=lambda change: (change.path, change.document_id))
    return GenerationDiff(before.generation, after.generation, contracts, documents, after.documents - len(new))


def _two_generations(run: Run, collection: str, names: list[str]) -> tuple[Generation, Generation]:
    """One name is compared with the active generation. With none: the waiting candidate, else the last release."""
    generations = run.generations(collection)
    named = [generations.get(name) for name in names]
    if len(named) == 2:
        return named[0], named[1]
    if not (active := run.active(collection)):
        raise UsageError(f"{collection} has no release yet. Run `kp sync`.")
    if other := named[0] if named else candidate(run, collection):
        return (other, active) if named and other.seq < active.seq else (active, other)
    if not (
        earlier := [
            name for name in generations.published() if generation_number(name) < generation_number(active.generation)
        ]
    ):
        raise UsageError(f"{active.generation} is the first release of {collection}: there is none to compare it with.")
    return generations.get(earlier[-1]), active


def _state(entry: Entry | None) -> DocumentState | None:
    return DocumentState(entry.path, entry.version.document_version_id, entry.access) if entry else None


def _contracts(generation: Generation) -> dict[str, Any]:
    manifest = generation.manifest
    return {**msgspec.to_builtins(manifest.contracts), "parsers": manifest.parsers, "packages": manifest.packages}
