"""The store's notes of where it has built indexes, so that a change of settings cannot leave some behind unseen."""

from copy import replace

import msgspec
from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.objects import Objects

_FOLDER = "aliases"


def alias_name(prefix: str, collection: str) -> str:
    return f"{prefix}-{collection}".lower()


class Alias(Struct, frozen=True):
    index: str
    prefix: str
    collection: str
    cluster: str | None  # its id, which tells two addresses of one cluster from two clusters; None if it is not told

    @property
    def name(self) -> str:
        return alias_name(self.prefix, self.collection)

    @property
    def place(self) -> str:
        return f"{self.name} at {self.index}"

    @property
    def key(self) -> str:
        return f"{_FOLDER}/{ids.record_digest(self)}.json"

    def settings(self, today: Settings) -> Settings:
        """Those that lead to it."""
        return replace(today, index=self.index, opensearch=replace(today.opensearch, prefix=self.prefix))


def note(objects: Objects, alias: Alias) -> None:
    objects.put(alias.key, msgspec.json.encode(alias))


def noted(objects: Objects) -> list[Alias]:
    found = []
    for key in sorted(objects.keys(_FOLDER)):
        try:
            if key.endswith(".json") and (data := objects.read(key)):
                found.append(msgspec.json.decode(data, type=Alias))
        except msgspec.DecodeError as error:
            raise PipelineError(f"{objects.uri(key)} is damaged ({error}). Restore it from a backup.") from None
    return found
