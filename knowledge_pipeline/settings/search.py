"""`[collections.NAME.search]`."""

from msgspec import Struct


class SearchSettings(Struct, frozen=True):
    synonyms: str | None = None
