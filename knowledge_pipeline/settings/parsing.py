"""`[parsing]`."""

from typing import Annotated

from msgspec import Meta, Struct

from knowledge_pipeline.settings.types import Positive


class ParseSettings(Struct, frozen=True):
    max_file_mb: Positive = 200
    timeout_seconds: Annotated[float, Meta(gt=0)] = 300
    max_memory_mb: Annotated[int, Meta(ge=256)] = 2048  # of each worker
