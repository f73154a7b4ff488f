"""An inbox beside a source that can be listed. The listing says what exists; events add access, moves and times."""

import unicodedata
from copy import replace

from knowledge_pipeline.sources.base import Listing, Source, SourceObject
from knowledge_pipeline.sources.inbox.facts import described
from knowledge_pipeline.sources.inbox.stream import Streamed
from knowledge_pipeline.sources.places import in_bucket, is_own_key, open_place
from knowledge_pipeline.store.catalog import Store


class FilesWithEvents(Streamed):
    def __init__(self, store: Store, name: str, files: Source) -> None:
        super().__init__(store, name)
        self._files, self._place = files, in_bucket(self._settings.uri)

    def list(self) -> Listing:
        # The inbox is read first: what changes during the listing is in the listing or in the next scan's events.
        stream = self.stream
        found = self._files.list()
        deleted = {change.subject for change in stream.applied if change.kind == "delete"}
        listing = self._with_facts(found, None, deleted | found.deleted)
        return replace(listing, times=found.times) if found.times else listing

    def list_changes(self) -> tuple[Listing, set[str]] | None:
        """Lists the folders of the keys that events name. Anything that has gone takes a whole listing."""
        stream = self.stream
        if not self._settings.list_every_minutes or self._settings.completion_marker:
            return None
        named = {change.data.get("spelled", change.subject) for change in stream.applied} | stream.changed.keys()
        named = {path for path in named if not self._is_own(path)}
        folders = {path.rpartition("/")[0] for path in named}
        if "" in folders or any(change.kind in ("delete", "move") for change in stream.applied):
            return None
        objects: dict[str, SourceObject] = {}
        for folder in sorted(folders):
            part = open_place(self._store, f"{self._settings.uri.rstrip('/')}/{folder}").list()
            if part.problems:
                return None
            prefix = unicodedata.normalize("NFC", f"{folder}/")
            objects |= {
                prefix + item.path: replace(item, path=prefix + item.path, spelled=None) for item in part.objects
            }
        if any(unicodedata.normalize("NFC", path) not in objects for path in named):
            return None
        return self._with_facts(Listing([*objects.values()]), set(objects), set()), set()

    def read(self, item: SourceObject) -> bytes:
        return self._files.read(item)

    def exists(self, path: str) -> bool:
        return self._files.exists(path)

    def _is_own(self, path: str) -> bool:
        return bool(self._place and is_own_key(self._store.settings, self._place.bucket, self._place.prefix + path))

    def _with_facts(self, found: Listing, paths: set[str] | None, deleted: set[str]) -> Listing:
        known = self.stream.known(paths)
        objects = []
        for item in (item for item in found.objects if not self._is_own(item.path)):
            if item.path in known:
                said = described(known[item.path])
                said["metadata"] = {**(item.metadata or {}), **(said["metadata"] or {})} or None
                item = replace(item, **{field: value for field, value in said.items() if value})
            objects.append(item)
        return self._listing(objects, deleted, found.problems)
