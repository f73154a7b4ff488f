"""Where a store keeps its bytes and its locks."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from knowledge_pipeline.model.errors import PipelineError


class Objects(Protocol):
    """Keys are relative, with `/` between their parts."""

    @property
    def storage_options(self) -> dict[str, str] | None:
        """What deltalake and polars need in order to reach `uri`."""

    def uri(self, key: str) -> str: ...

    def exists(self, key: str) -> bool: ...

    def each_exists(self, keys: Sequence[str]) -> list[bool]:
        """For a few keys, in the time of one round trip."""

    def read(self, key: str) -> bytes | None:
        """None if there is no such key."""

    def scannable(self, sizes: Mapping[str, int]) -> list[list[str] | list[bytes]]:
        """Table files of these keys and sizes, as addresses or as bytes, in groups that polars can scan at once."""

    def create(self, key: str, data: bytes) -> None:
        """Writes all of it or nothing. A key that exists keeps what it has."""

    def put(self, key: str, data: bytes) -> None:
        """Like `create`, but a key that holds other bytes, as a damaged blob does, gets these."""

    def delete(self, key: str) -> None: ...

    def keys(self, prefix: str) -> Iterator[str]: ...

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Waits for an exclusive lock that a dead process cannot keep."""

    def require_locks(self) -> None:
        """Raises if a lock that is held through this object may have passed to another process.

        Call it just before any write that does not go through `create`, `put` or `delete`, which call it themselves.
        """


class LocalObjects:
    storage_options = None

    def __init__(self, root: Path) -> None:
        self._root = root

    def uri(self, key: str) -> str:
        return str(self._root / key)

    def exists(self, key: str) -> bool:
        try:
            os.stat(f"{self._root}/{key}")  # noqa: PTH116 - every search comes here, and pathlib triples the cost
        except FileNotFoundError:
            return False
        return True

    def each_exists(self, keys: Sequence[str]) -> list[bool]:
        return list(map(self.exists, keys))

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def scannable(self, sizes: Mapping[str, int]) -> list[list[str] | list[bytes]]:
        return [[f"{self._root}/{key}" for key in sizes]]

    def create(self, key: str, data: bytes) -> None:
        path = self._root / key
        if not path.exists():
            with self._written(key, data) as partial, suppress(FileExistsError):
                os.link(partial, path)

    def put(self, key: str, data: bytes) -> None:
        if self.read(key) != data:
            with self._written(key, data) as partial:
                partial.replace(self._root / key)

    @contextmanager
    def _written(self, key: str, data: bytes) -> Iterator[Path]:
        partial = self._folder_of(key) / f".{uuid.uuid4().hex}"
        try:
            partial.write_bytes(data)
            yield partial
        except OSError as error:
            raise PipelineError(f"{self.uri(key)} cannot be written: {error.strerror}.") from None
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def keys(self, prefix: str) -> Iterator[str]:
        return (path.relative_to(self._root).as_posix() for path in (self._root / prefix).rglob("*") if path.is_file())

    def lock(self, name: str) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self._folder_of(f"locks/{name}") / name)

    def require_locks(self) -> None:
        """A living process cannot lose a lock on a file."""

    def _folder_of(self, key: str) -> Path:
        """The folders with restricted text are private themselves, as someone else may have made the root."""
        folder = (self._root / key).parent
        if key.count("/") == 0 or not folder.is_dir():
            for private in ("", "blobs", "tables"):
                (self._root / private).mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
        return folder
