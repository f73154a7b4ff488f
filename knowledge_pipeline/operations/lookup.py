"""Finds what a person means by a path or an id."""

import posixpath
from pathlib import Path

import polars as pl

from knowledge_pipeline.model.records import Chunk
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_OF_VERSION = ("document_version_id", "representation_id", "parse_key")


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
    """The documents that have or had this path or id. One that has it today comes first."""
    if chunks := find_chunks(run, registry, subject):
        return list(dict.fromkeys(chunk.document_id for chunk in chunks))
    columns = ("document_id", "source_object_id", "native_id", "business_id", "raw_digest")
    matches = [pl.col(column) == pl.lit(subject) for column in columns]
    if subject.startswith(("ver_", "rep_", "par_")):
        matches += [pl.col("version").str.json_path_match(f"$.{name}") == pl.lit(subject) for name in _OF_VERSION]
    for source in registry.cursor.sources:
        matches.append((pl.col("source") == source) & among("path", spellings(run, source, subject)))
    named = pl.any_horizontal(matches).fill_null(False)
    today = registry.objects(named, pl.col("state") != "deleted").sort("source", "path")
    earlier = registry.history().filter(named).sort("seq", descending=True)
    return list(dict.fromkeys(key for rows in (today, earlier) for key in rows.select("document_id").collect()[:, 0]))
