"""A folder or an S3 prefix: the two kinds of place that hold documents, events or content."""

from pathlib import Path

from knowledge_pipeline.settings import Settings
from knowledge_pipeline.sources.base import Source
from knowledge_pipeline.sources.folder import FolderSource, WhySkipped, why_hidden
from knowledge_pipeline.sources.s3 import S3Source
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.s3 import SCHEME, Location


def open_place(store: Store, uri: str, why_skipped: WhySkipped = why_hidden) -> Source:
    """The pipeline's own files are no documents, wherever they lie."""
    settings = store.settings
    if in_bucket(uri):
        return S3Source(store.s3, uri, settings.store if in_bucket(settings.store) else None)
    return FolderSource(settings.resolve(uri), own_files(settings), why_skipped)


def own_files(settings: Settings) -> list[Path]:
    inboxes = [uri for source in settings.sources.values() if (uri := source.inbox_uri) and not in_bucket(uri)]
    return [settings.local_state, Path(settings.file).resolve(), *map(settings.resolve, inboxes)]


def is_own_key(settings: Settings, bucket: str, key: str) -> bool:
    """Whether an S3 object is part of the store or of an inbox."""
    uris = (settings.store, *(source.inbox_uri for source in settings.sources.values()))
    return any(bucket == own.bucket and key.startswith(own.prefix) for uri in uris if uri and (own := in_bucket(uri)))


def in_bucket(uri: str) -> Location | None:
    return Location.of(uri) if uri.startswith(SCHEME) else None
