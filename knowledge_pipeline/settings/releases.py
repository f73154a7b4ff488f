"""`[releases]`, `[retention]` and `[alerts]`."""

from typing import Annotated

from msgspec import Meta, Struct

from knowledge_pipeline.settings.types import Seconds


class ReleaseSettings(Struct, frozen=True):
    keep: Annotated[int, Meta(ge=2)] = 3
    min_interval_seconds: Seconds = 0
