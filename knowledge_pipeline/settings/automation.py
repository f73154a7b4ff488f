"""`[automation]`: the sensors, the nightly schedule and lineage events."""

from msgspec import Struct

from knowledge_pipeline.settings.types import Positive


class AutomationSettings(Struct, frozen=True):
    scan_interval_seconds: Positive = 10
