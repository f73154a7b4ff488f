"""`[collections.NAME]`."""

from typing import Annotated

from msgspec import Meta, Struct

from knowledge_pipeline.settings.search import SearchSettings
from knowledge_pipeline.settings.types import Seconds, Share


class ClassSettings(Struct, frozen=True):
    critical: bool = False
    legal_hold: bool = False
    withdraw_stale_after_hours: Seconds | None = None


class GateSettings(Struct, frozen=True):
    quarantine_share: Share = 0.10
    quarantine_count: Annotated[int, Meta(ge=0)] = 3
    retrieval_tolerance: Share = 0.05
    freshness_minutes: Seconds = 15
    expectations: str | None = None


class CollectionSettings(Struct, frozen=True):
    tenant: str = "default"
    gold: str | None = None
    classes: dict[str, ClassSettings] = {}
    gates: GateSettings = GateSettings()
    search: SearchSettings = SearchSettings()

    def of_class(self, name: str | None) -> ClassSettings:
        """People type a class in any letter case, and one that is not recognized would lose its protection."""
        if name is None:
            return ClassSettings()
        found = (own for known, own in self.classes.items() if known.casefold() == name.strip().casefold())
        return self.classes.get(name) or next(found, ClassSettings())
