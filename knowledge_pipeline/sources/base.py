"""The interface that a source implements. docs/sources.md shows a package that adds one."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct


class SourceObject(Struct, frozen=True, kw_only=True):
    path: str  # relative, with `/`, in composed Unicode
    key: str  # whatever the source needs in order to read it
    revision: str  # changes whenever the bytes do
    size: int = 0
    modified_at: datetime | None = None
    event_time: datetime | None = None  # when it last changed or moved, if that differs from `modified_at`
    native_id: str | None = None  # an id that survives a move
    moved_from: str | None = None  # its earlier path, for a source that knows of moves and has no ids
    metadata: Mapping[str, Any] | None = None  # the keys of a sidecar
    metadata_error: str | None = None  # why its access cannot be known; this hides it
    excluded: str | None = None  # why the source itself leaves it out
    readers: Literal["owner", "group"] | None = None  # who alone may read it on a disk; None for all
    spelled: str | None = None  # its path at the source, if that is not `path` letter for letter


class Listing(Struct, frozen=True):
    """With `problems` it is incomplete, and absence from it proves nothing. A file comes with its sidecar."""

    objects: list[SourceObject]
    problems: tuple[str, ...] = ()
    deleted: frozenset[str] = frozenset()  # paths that the source says were deleted, which needs no further proof
    # When these paths changed or went away, for a source where that costs too much to tell for every object.
    times: Callable[[Collection[str]], Mapping[str, datetime]] | None = None


class Source(Protocol):
    """Every method raises `SourceError`, naming the cause, when it cannot answer."""

    def list(self) -> Listing: ...

    def read(self, item: SourceObject) -> bytes:
        """One whole state of the object, never parts of two."""

    def exists(self, path: str) -> bool:
        """A second look at a path that a complete listing lacked."""


class SourceConfig(Struct, frozen=True):
    """What the factory of a third-party source is called with."""

    name: str
    uri: str
    options: Mapping[str, Any]
    folder: Path  # the one that holds knowledge.toml
