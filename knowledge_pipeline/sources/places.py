"""A folder or an S3 prefix: the two kinds of place that hold documents, events or content."""

from collections.abc import Collection
from pathlib import Path

from knowledge_pipeline.sources.base import Source
from knowledge_pipeline.sources.folder import FolderSource
from knowledge_pipeline.store.catalog import Store


def open_place(store: Store, uri: str, leave_out: Collection[Path] = ()) -> Source:
    if in_bucket(uri):
        from knowledge_pipeline.sources.s3 import S3Source  # type: ignore[import-not-found, unused-ignore]

        bucket: Source = S3Source(store.s3, uri)
        return bucket
    settings = store.settings
    return FolderSource(settings.resolve(uri), (settings.local_state, Path(settings.file).resolve(), *leave_out))


def in_bucket(uri: str) -> tuple[str, str] | None:
    """The bucket and the prefix of an S3 address. A prefix is empty or ends in `/`."""
    if not uri.startswith("s3://"):
        return None
    bucket, _, prefix = uri.removeprefix("s3://").partition("/")
    return bucket, f"{prefix.rstrip('/')}/".lstrip("/")
