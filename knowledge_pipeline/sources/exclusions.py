"""Why a path is no document of its source."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath

from knowledge_pipeline.model.formats import format_of
from knowledge_pipeline.settings import Settings, SourceSettings
from knowledge_pipeline.sources.base import SourceObject

# Where file servers and disks keep what people have deleted, and their own copies of earlier states.
_BIN = re.compile(
    r"(?:^|/)(?:[#@]recycle|\$recycle\.bin|recycler|[#~]snapshot|@recently-snapshot|@eadir|network trash folder"
    r"|system volume information|dfsrprivate|lost\+found)/",
    re.I,
)
_TOO_LARGE = "larger than "
_NO_FILE = ("a link", "not a regular file", "a submodule")


def is_too_large(reason: str | None) -> bool:
    return (reason or "").startswith(_TOO_LARGE)


def is_unusable(reason: str | None) -> bool:
    """Whether the settings want the path, and what lies there cannot be read as a file."""
    return (reason or "").startswith((_TOO_LARGE, *_NO_FILE))


class Exclusions:
    def __init__(self, settings: Settings, name: str) -> None:
        self._source, self._max_mb = settings.sources[name], settings.parsing.max_file_mb
        self._inner = list(_inner_sources(settings, name))

    def of_path(self, path: str) -> str | None:
        """A folder's path ends in `/`, and one that has a reason need not be entered."""
        if _BIN.search(path):
            return "in a recycle bin or another folder of the system's"
        if path.startswith(".") or "/." in path:
            return "a hidden folder" if path.endswith("/") else "a hidden file"
        return self._source.why_left_out(path) or self._left_to_another(path)

    def of_object(self, item: SourceObject) -> str | None:
        name = item.path.rpartition("/")[2]
        if item.excluded and not is_unusable(item.excluded):
            return item.excluded
        if "//" in f"/{item.path}" or not unicodedata.is_normalized("NFC", item.path):  # it could slip past a rule
            return "its source gave a path that is absolute, has an empty part or is not in composed Unicode"
        if item.path == self._source.completion_marker:
            return "the completion marker"
        if name.startswith(("~$", ".~lock.")):
            return "an editor's lock file"
        if reason := self.of_path(item.path) or item.excluded:
            return reason
        if not format_of(item.path):
            return f"unsupported type {PurePosixPath(name).suffix.lower() or '(no suffix)'}"
        if item.size > self._max_mb << 20:
            return f"{_TOO_LARGE}{self._max_mb} MB, the `max_file_mb` of [parsing]"
        return None

    def _left_to_another(self, path: str) -> str | None:
        """A source inside this one keeps to itself whatever this one would open to more people."""
        for name, inner, folder in self._inner:
            if path.startswith(folder) and not path.endswith("/"):
                own = path.removeprefix(folder)
                if inner.why_left_out(own):
                    closed = bool(folder) and not self._source.access_at(path).is_within(inner.access_under(()))
                else:
                    closed = inner.require_sidecar > self._source.require_sidecar
                    closed = closed or not self._source.access_at(path).is_within(inner.access_at(own))
                if closed:
                    return f"it belongs to the source {name}, whose access is narrower"
        return None


def _inner_sources(settings: Settings, name: str) -> Iterator[tuple[str, SourceSettings, str]]:
    """Each source that reads a part of this one's place, with that part's folder."""
    outer = _place(settings, settings.sources[name])
    for other, source in settings.sources.items():
        place = _place(settings, source) if other != name else None
        selects = source.include != ("**",) and settings.sources[name].include == ("**",)
        if outer and place and place.startswith(outer) and (place != outer or selects):
            yield other, source, place.removeprefix(outer)


def _place(settings: Settings, source: SourceSettings) -> str | None:
    if source.events_only:
        return None
    uri = source.uri.removeprefix("git:")
    return unicodedata.normalize("NFC", uri if "://" in uri else str(settings.resolve(uri))).rstrip("/") + "/"
