"""Where a store keeps its bytes and its locks."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class Objects(Protocol):
    """Keys are relative, with `/` between their parts."""

    @property
    def storage_options(self) -> dict[str, str] | None:
        """What deltalake and polars need in order to reach `uri`."""

    def uri(self, key: str) -> str: ...

    def exists(self, key: str) -> bool: ...

    def read(self, key: str) -> bytes | None:
        """None if there is no such key."""

    def scannable(self, sizes: Mapping[str, int]) -> list[list[str] | list[bytes]]:
        """Table files of these keys and sizes, as addresses or as bytes, in groups that polars can scan at once."""

    def create(self, key: str, data: bytes) -> None:
        """Writes all of it or nothing. A key that exists keeps what it has."""

    def delete(self, key: str) -> None: ...

    def keys(self, prefix: str) -> Iterator[str]: ...

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Waits for an exclusive lock that a dead process cannot keep."""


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

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def scannable(self, sizes: Mapping[str, int]) -> list[list[str] | list[bytes]]:
        return [[f"{self._root}/{key}" for key in sizes]]

    def create(self, key: str, data: bytes) -> None:
        path = self._root / key
        if path.exists():
            return
        self._make_folder(path.parent)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as partial:
            partial.write(data)
            partial.flush()
            try:
                os.link(partial.name, path)
            except FileExistsError:
                return

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def keys(self, prefix: str) -> Iterator[str]:
        return (path.relative_to(self._root).as_posix() for path in (self._root / prefix).rglob("*") if path.is_file())

    def lock(self, name: str) -> AbstractContextManager[object]:
        from filelock import FileLock

        self._make_folder(self._root / "locks")
        return FileLock(self._root / "locks" / name)

    def _make_folder(self, folder: Path) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds restricted text
        folder.mkdir(parents=True, exist_ok=True)
