"""A store's bytes and locks on S3."""

from collections.abc import Iterator

from knowledge_pipeline.store.lease import Lease
from knowledge_pipeline.store.s3 import Location, S3Access, reporting


class S3Objects:
    def __init__(self, s3: S3Access, uri: str) -> None:
        self._s3, self._place = s3, Location.of(uri)
        self._bucket, self._prefix = self._place

    @property
    def storage_options(self) -> dict[str, str]:
        return self._s3.storage_options

    def uri(self, key: str) -> str:
        return self._place.uri(key)

    def exists(self, key: str) -> bool:
        with reporting(f"{self.uri(key)} cannot be read"):
            return self._s3.exists(self._bucket, self._prefix + key)

    def read(self, key: str) -> bytes | None:
        with reporting(f"{self.uri(key)} cannot be read"):
            answer = self._s3.get(self._bucket, self._prefix + key)
            return bytes(answer["Body"].read()) if answer else None

    def create(self, key: str, data: bytes) -> None:
        with reporting(f"{self.uri(key)} cannot be written"):
            self._s3.put_if(self._bucket, self._prefix + key, data, None)

    def delete(self, key: str) -> None:
        with reporting(f"{self.uri(key)} cannot be deleted"):
            self._s3.client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def keys(self, prefix: str) -> Iterator[str]:
        folder = f"{prefix.rstrip('/')}/" if prefix else ""  # `blobs/a` must not find `blobs/ab`
        with reporting(f"{self.uri(folder)} cannot be listed"):
            pages = self._s3.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + folder):
                found = (item["Key"].removeprefix(self._prefix) for item in page.get("Contents", ()))
                yield from (key for key in found if not key.endswith("/"))

    def lock(self, name: str) -> Lease:
        return Lease(self._s3, self._place, f"locks/{name}")
