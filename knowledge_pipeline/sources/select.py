"""Opens the source that a `uri` names."""

import re
from pathlib import Path

from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.sources.base import Source, SourceConfig
from knowledge_pipeline.sources.exclusions import Exclusions
from knowledge_pipeline.sources.git import GitSource
from knowledge_pipeline.sources.inbox.beside import FilesWithEvents
from knowledge_pipeline.sources.inbox.standalone import EventSource
from knowledge_pipeline.sources.places import open_place
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.s3 import SCHEME

ENTRY_POINTS = "knowledge_pipeline.sources"
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


def open_source(store: Store, name: str) -> Source:
    source = store.settings.sources[name]
    if source.events_only:
        return EventSource(store, name)
    files = _open_listed(store, name)
    return FilesWithEvents(store, name, files) if source.inbox else files


def is_distant(store: Store, name: str) -> bool:
    """Whether to capture several objects at once. A third party's source is never called from other threads."""
    source = store.settings.sources[name]
    return source.uri.startswith(SCHEME) if _SCHEME.match(source.uri) else store.distant and not source.events_only


def _open_listed(store: Store, name: str) -> Source:
    settings, source = store.settings, store.settings.sources[name]
    if source.uri.startswith("git:"):
        return GitSource.of(settings, name)
    scheme = _SCHEME.match(source.uri)
    if not scheme or scheme[1] == "s3":
        return open_place(store, source.uri, Exclusions(settings, name).of_path)
    from importlib.metadata import entry_points

    installed = {point.name: point for point in entry_points(group=ENTRY_POINTS)}
    if scheme[1] not in installed:
        raise UsageError(
            f"No installed package reads the `uri` of [sources.{name}], which begins with {scheme[0]}. "
            f'{suggest(scheme[1], ["s3", *installed])} A git repository is written "git:ADDRESS".'
        )
    try:
        factory = installed[scheme[1]].load()
    except (ImportError, AttributeError) as error:
        raise UsageError(f"The package that reads {scheme[0]} cannot be loaded: {error}. Install it again.") from None
    opened: Source = factory(SourceConfig(name, source.uri, source.options, Path(settings.file).parent))
    return opened
