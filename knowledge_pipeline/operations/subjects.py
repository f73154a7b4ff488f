"""Finds the documents that a person names on the command line."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.globs import covers, has_wildcard
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.settings import matches
from knowledge_pipeline.store.registry import AT_SOURCE, Registry
from knowledge_pipeline.store.table import among

type Matcher = Callable[[str, Iterable[str]], bool]


def source_and_path(registry: Registry, name: str) -> tuple[str | None, str]:
    source, _, path = (name := normalize(name)).partition(":")
    scoped = source in registry.cursor.sources and path
    return source if scoped else None, (path if scoped else name).replace("\\", "/").removeprefix("./")


def find_objects(
    registry: Registry, name: str, *, globs: Matcher | None = None, suggesting: bool = True
) -> list[Registration]:
    """The current rows of the objects with this id or path; `SOURCE:PATH` names one source's.

    A path means the file that is there now or, if there is none, those that were.
    """
    name = normalize(name)
    source, path = source_and_path(registry, name)
    scope = [pl.col("source") == source] if source else []
    given = pl.lit(name)
    by_id = (pl.col("document_id") == given) | (pl.col("source_object_id") == given) | (pl.col("business_id") == given)
    if rows := registry.read(*scope, pl.col("path") == pl.lit(path), AT_SOURCE) or registry.read(by_id):
        return rows
    earlier = registry.history().filter(*scope, pl.col("path") == pl.lit(path)).select("source_object_id").collect()
    if len(earlier):
        return registry.read(among("source_object_id", earlier.to_series()))
    paths = registry.objects(*scope).select("path").collect().to_series().to_list()
    if globs and (matching := [known for known in paths if globs(known, [path])]):
        return registry.read(*scope, among("path", matching))
    paths = paths if suggesting else []
    near = [known for known in paths if known.endswith("/" + path) or path.endswith("/" + known)]
    hint = "".join(
        f" Did you mean {known}?" for known in near[:1] or difflib.get_close_matches(path, paths[:20_000], 1)
    )
    raise UsageError(f"No document has the path or id {name}. Paths are relative to their source.{hint}")


def find_with_place(registry: Registry, name: str) -> tuple[list[Registration], dict[str, Any] | None]:
    """For a decision that protects. Of a folder or a glob, also the columns by which it covers later files."""
    source, path = source_and_path(registry, name)
    rows = find_objects(registry, name, globs=covers if has_wildcard(path) else matches)
    try:
        find_objects(registry, name, suggesting=False)
    except UsageError:
        return rows, {"source": source, "pattern": path.rstrip("/")}
    return rows, None


def find_document(registry: Registry, name: str) -> list[Registration]:
    """Like `find_objects`, but the name must mean one document."""
    rows = find_objects(registry, name)
    if len({row.document_id for row in rows}) > 1:
        choices = ", ".join(f"{row.document_id} ({row.source}:{row.path})" for row in rows)
        raise UsageError(f"{name} names several documents. Choose one of: {choices}.")
    return rows
