"""A folder on disk."""

import os
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from stat import S_IRGRP, S_IROTH
from typing import Literal

from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.sources.base import Listing, SourceObject
from knowledge_pipeline.sources.sidecars import SecondLook, described
from knowledge_pipeline.sources.spelling import add_listed, readable_name

_READ_ATTEMPTS = 4
type WhySkipped = Callable[[str], str | None]  # of a folder's path, which ends in `/`


def _revision(stat: os.stat_result) -> str:
    # The change time catches an edit that kept the size and put the old date back.
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def why_hidden(folder: str) -> str | None:
    return "a hidden folder" if f"/{folder}".rsplit("/", 2)[1].startswith(".") else None


def _readers(mode: int, reach: int) -> Literal["owner", "group"] | None:
    """`reach` has the mode bits that all folders above the file share."""
    usable = mode & (reach << 2)  # may read, and may enter
    return None if usable & S_IROTH else "group" if usable & S_IRGRP else "owner"


class FolderSource:
    def __init__(self, root: Path, own_files: Collection[Path] = (), why_skipped: WhySkipped = why_hidden) -> None:
        """`own_files` are the pipeline's own, which are no documents even where they lie in the folder."""
        self._root, self._why_skipped = root, why_skipped
        self._own = {str(path) for path in own_files}
        self._again = SecondLook(lambda folder: (readable_name(file.name) for file in Path(folder).iterdir()))

    def list(self) -> Listing:
        objects: dict[str, SourceObject] = {}
        problems = []
        folders = [(str(self._root), "", 0o777)]
        while folders:
            folder, prefix, reach = folders.pop()
            try:
                reach &= os.stat(folder).st_mode  # noqa: PTH116
                found = {entry.path: (entry, self._describe(entry, prefix, reach)) for entry in self._entries(folder)}
                # A sidecar is written before its file, which may have been seen after the sidecar's place was passed.
                late = (entry for entry in self._entries(folder) if entry.path not in found and described(entry.name))
                found |= {entry.path: (entry, self._describe(entry, prefix, reach)) for entry in late}
            except OSError as error:
                problems.append(f"{folder} cannot be listed: {error.strerror}")
                continue
            for entry, item in found.values():
                if item is None:
                    folders.append((entry.path, f"{prefix}{readable_name(entry.name)}/", reach))
                else:
                    add_listed(objects, item)
        return Listing(list(objects.values()), tuple(problems))

    def _entries(self, folder: str) -> Iterable[os.DirEntry[str]]:
        with os.scandir(folder) as scan:
            return sorted((entry for entry in scan if entry.path not in self._own), key=attrgetter("name"))

    def _describe(self, entry: os.DirEntry[str], prefix: str, reach: int) -> SourceObject | None:
        """None for a folder to descend into."""
        path = prefix + readable_name(entry.name)
        if entry.is_symlink():
            # Following a link inside the source would serve its target under the rules of the link's folder.
            inside = Path(os.path.realpath(entry.path)).is_relative_to(self._root)
            reason = (
                "a link; its target is read under its own path" if inside else "a link that leads out of the source"
            )
        elif entry.is_dir():
            if not (skipped := self._why_skipped(f"{path}/")):
                return None
            # By this, a folder that was renamed and made again shows as another.
            return SourceObject(path=f"{path}/", key=entry.path, revision=str(entry.inode()), excluded=skipped)
        elif not entry.is_file():
            reason = "not a regular file"
        else:
            stat = entry.stat()
            return SourceObject(
                path=path,
                key=entry.path,
                revision=_revision(stat),
                size=stat.st_size,
                modified_at=datetime.fromtimestamp(stat.st_mtime, UTC),
                event_time=datetime.fromtimestamp(stat.st_ctime, UTC),
                readers=_readers(stat.st_mode, reach),
                spelled=None if path.isascii() else os.path.relpath(entry.path, self._root),
            )
        return SourceObject(path=path, key=entry.path, revision="", excluded=reason)

    def read(self, item: SourceObject) -> bytes:
        for _ in range(_READ_ATTEMPTS):
            try:
                with open(item.key, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW)) as file:
                    before = os.fstat(file.fileno())
                    data = file.read()
                    if _revision(os.fstat(file.fileno())) == _revision(before):
                        if item.revision and item.revision != _revision(before):
                            self._look_again(item, datetime.fromtimestamp(before.st_ctime, UTC))
                        return data
            except OSError as error:
                raise SourceError(f"it cannot be read: {error.strerror}") from None
        raise SourceError("it keeps changing while it is read")

    def _look_again(self, item: SourceObject, written: datetime) -> None:
        folder, name = Path(item.key).parent, item.path.rpartition("/")[2]
        # The folder's own times count too, since a file server's clock may be behind ours.
        self._again.require_no_sidecar(str(folder), name, written, datetime.now(UTC), _revision(folder.stat()))

    def exists(self, path: str) -> bool:
        # The name must be listed as it is spelt: a disk that ignores case would find a file that was renamed.
        target = self._root / path
        try:
            return os.path.lexists(target) and not target.is_dir() and target.name in os.listdir(target.parent)  # noqa: PTH208
        except OSError as error:
            raise SourceError(f"{target} cannot be checked: {error.strerror}") from None
