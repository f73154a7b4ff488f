"""A store's bytes and locks on S3."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.store.lease import Lease
from knowledge_pipeline.store.s3 import Location, S3Access, reporting

_SMALL_FILE_BYTES = 1 << 20
_CACHE_BYTES = 64 << 20
_LOG_TRUSTED_SECONDS = 10


class _FileCache:
    """A table's file never changes and its name is never used again, so a process need fetch it only once."""

    def __init__(self) -> None:
        self._files: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0
        self._guard = threading.Lock()

    def get(self, uri: str) -> bytes | None:
        with self._guard:
            if uri in self._files:
                self._files.move_to_end(uri)
            return self._files.get(uri)

    def put(self, uri: str, data: bytes) -> None:
        with self._guard:
            self._size += len(data) - len(self._files.get(uri, b""))
            self._files[uri] = data
            while self._size > _CACHE_BYTES:
                self._size -= len(self._files.popitem(last=False)[1])


_files = _FileCache()


def _at_once[T](request: Callable[[str], T], keys: Sequence[str]) -> list[T]:
    with ThreadPoolExecutor(16) as pool:
        try:
            answers = pool.map(request, keys)
        except RuntimeError:  # the main thread has returned, and an application's own thread searches on
            answers = map(request, keys)
        return list(answers)


class S3Objects:
    def __init__(self, s3: S3Access, uri: str) -> None:
        self._s3, self._place = s3, Location.of(uri)
        self._bucket, self._prefix = self._place
        self._log_seen: dict[str, tuple[str, float]] = {}  # by folder, the entry that was last found, and when
        self._leases: set[Lease] = set()

    @property
    def storage_options(self) -> dict[str, str]:
        return self._s3.storage_options

    def uri(self, key: str) -> str:
        return self._place.uri(key)

    def exists(self, key: str) -> bool:
        """That a log entry is there holds for a while. That one is not there is never assumed."""
        folder, _, name = key.rpartition("/")
        seen, at = self._log_seen.get(folder, ("", 0))
        if seen == name and time.monotonic() - at < _LOG_TRUSTED_SECONDS:
            return True
        with reporting(f"{self.uri(key)} cannot be read"):
            found = self._s3.exists(self._bucket, self._prefix + key)
        if found and folder.endswith("/_delta_log"):
            self._log_seen[folder] = name, time.monotonic()
        return found

    def each_exists(self, keys: Sequence[str]) -> list[bool]:
        return _at_once(self.exists, keys)

    def scannable(self, sizes: Mapping[str, int]) -> list[list[str] | list[bytes]]:
        """polars asks for a file in several ranges at every scan, which pays only for a large one."""
        small: dict[str, bytes | None] = {}
        room = _CACHE_BYTES // 2
        for key, size in sizes.items():
            if size <= min(_SMALL_FILE_BYTES, room):
                small[key], room = _files.get(self.uri(key)), room - size
        if missing := [key for key, data in small.items() if data is None]:
            small.update(zip(missing, _at_once(self._table_file, missing), strict=True))
        held, large = [data for data in small.values() if data], [self.uri(key) for key in sizes if key not in small]
        return [group for group in (large, held) if group]

    def _table_file(self, key: str) -> bytes:
        if not (data := self.read(key)):
            raise PipelineError(f"{self.uri(key)} is missing. Run again; if it stays so, restore it from a backup.")
        _files.put(self.uri(key), data)
        return data

    def read(self, key: str) -> bytes | None:
        with reporting(f"{self.uri(key)} cannot be read"):
            answer = self._s3.get(self._bucket, self._prefix + key)
            return bytes(answer["Body"].read()) if answer else None

    def create(self, key: str, data: bytes) -> None:
        self.require_locks()
        with reporting(f"{self.uri(key)} cannot be written"):
            self._s3.put_if(self._bucket, self._prefix + key, data, None)

    def put(self, key: str, data: bytes) -> None:
        self.require_locks()
        with reporting(f"{self.uri(key)} cannot be written"):
            if not self._s3.put_if(self._bucket, self._prefix + key, data, None) and self.read(key) != data:
                self._s3.client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data)

    def delete(self, key: str) -> None:
        self.require_locks()
        with reporting(f"{self.uri(key)} cannot be deleted"):
            self._s3.client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def keys(self, prefix: str) -> Iterator[str]:
        folder = f"{prefix.rstrip('/')}/" if prefix else ""  # `blobs/a` must not find `blobs/ab`
        with reporting(f"{self.uri(folder)} cannot be listed"):
            pages = self._s3.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + folder):
                found = (item["Key"].removeprefix(self._prefix) for item in page.get("Contents", ()))
                yield from (key for key in found if not key.endswith("/"))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with Lease(self._s3, self._place, f"locks/{name}") as lease:
            self._leases.add(lease)
            try:
                yield
            finally:
                self._leases.remove(lease)

    def require_locks(self) -> None:
        """Those of every thread, since a holder hands work to other threads."""
        for lease in self._leases.copy():
            try:
                lease.require()
            except PipelineError:
                if lease in self._leases:  # else its thread has given it back meanwhile
                    raise
