"""Opens the source that a `uri` names."""

from pathlib import Path

from knowledge_pipeline.sources.base import Source
from knowledge_pipeline.sources.folder import FolderSource
from knowledge_pipeline.sources.s3 import S3Source
from knowledge_pipeline.store.catalog import Store


def open_source(store: Store, name: str) -> Source:
    settings = store.settings
    if settings.sources[name].uri.startswith("s3://"):
        return S3Source(store.s3, settings.sources[name].uri, settings.store if "://" in settings.store else None)
    own_files = (settings.local_state, Path(settings.file).resolve())
    return FolderSource(settings.resolve(settings.sources[name].uri), own_files)
