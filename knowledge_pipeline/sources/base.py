"""The interface that a source implements."""

from datetime import datetime
from typing import Protocol

from msgspec import Struct


class SourceObject(Struct, frozen=True, kw_only=True):
    path: str  # relative, with `/`, in composed Unicode
    key: str  # whatever the source needs in order to read it
    revision: str  # changes whenever the bytes do
    size: int = 0
    modified_at: datetime | None = None
    event_time: datetime | None = None  # when it last changed or moved, if that differs from `modified_at`
    native_id: str | None = None  # an id that survives a move
    excluded: str | None = None  # why the source itself leaves it out


class Listing(Struct, frozen=True):
    """With `problems` it is incomplete, and absence from it proves nothing. A file comes with its sidecar."""

    objects: list[SourceObject]
    problems: tuple[str, ...] = ()


class Source(Protocol):
    """Every method raises `SourceError`, naming the cause, when it cannot answer."""

    def list(self) -> Listing: ...

    def read(self, item: SourceObject) -> bytes:
        """One whole state of the object, never parts of two."""

    def exists(self, path: str) -> bool:
        """A second look at a path that a complete listing lacked."""
