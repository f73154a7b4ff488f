"""Finds documents by the ids of their chunks, versions and bytes, as well as by their own paths and ids."""

import posixpath
from contextlib import suppress
from pathlib import Path

import polars as pl

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.records import Chunk
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.operations.subjects import find_objects
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run

_OF_VERSION = ("document_version_id", "representation_id", "parse_key")
_SHORTEST_ID = len("ver_00000000")  # as `kp explain` and `kp diff` abbreviate them


def spellings(run: Run, source: str, subject: str) -> set[str]:
    """The paths within a source that `subject` may mean: as it is, after the source's name or address, or on disk."""
    text, uri = normalize(subject), run.settings.sources[source].uri
    paths = {text, *(text.removeprefix(start) for start in (f"{source}:", f"{uri.rstrip('/')}/"))}
    if "://" not in uri and "\0" not in subject:
        on_disk, root = Path(subject).absolute(), run.settings.resolve(uri)
        paths |= {normalize(on_disk.relative_to(root).as_posix())} if on_disk.is_relative_to(root) else set()
    return {posixpath.normpath(path) for path in paths} | paths


def find_chunks(run: Run, registry: Registry, subject: str) -> list[Chunk]:
    """The rows that a chunk id, a citation or an element id names, newest first."""
    representation, _, chunk_id = subject.rpartition(".")
    if chunk_id.startswith("chk_"):
        wanted = [pl.col("chunk_id") == pl.lit(chunk_id)]
        wanted += [pl.col("representation_id") == pl.lit(representation)] if representation else []
    elif subject.startswith("el_"):
        wanted = [pl.col("spans").str.contains(f'"{subject}"', literal=True)]
    else:
        return []
    tables = (run.store.chunks[run.store.place_of(source)] for source in registry.cursor.sources)
    return [chunk for table in tables for chunk in reversed(table.current(*wanted))]


def find_documents(run: Run, registry: Registry, subject: str) -> list[str]:
    """The documents that have or had this path, or to which this id of any layer belongs."""
    if chunks := find_chunks(run, registry, subject):
        return list(dict.fromkeys(chunk.document_id for chunk in chunks))
    matches = [pl.col(column) == pl.lit(subject) for column in ("native_id", "raw_digest")]
    if subject.startswith(("ver_", "rep_", "par_")):
        ids = (pl.col("version").str.json_path_match(f"$.{name}") for name in _OF_VERSION)
        matches += [id.str.starts_with(subject) for id in ids if len(subject) >= _SHORTEST_ID]
    named = registry.history().filter(pl.any_horizontal(matches)).sort("seq", descending=True)
    found = named.select("document_id").collect().to_series().to_list()
    others = (
        f"{name}:{path}" for name in registry.cursor.sources for path in spellings(run, name, subject) - {subject}
    )
    for name in (subject, *others):
        with suppress(UsageError):
            found = found or [row.document_id for row in find_objects(registry, name)]
    return list(dict.fromkeys(found))
