"""`[releases]`, `[retention]` and `[alerts]`."""

from typing import Annotated

from msgspec import Meta, Struct

from knowledge_pipeline.settings.types import Seconds


class ReleaseSettings(Struct, frozen=True):
    keep: Annotated[int, Meta(ge=2)] = 3
    min_interval_seconds: Seconds = 0


class RetentionSettings(Struct, frozen=True):
    purge_deleted_after_days: Annotated[float, Meta(ge=0)] = 30  # `inf` keeps them


class AlertSettings(Struct, frozen=True):
    webhook_env: str = "KP_WEBHOOK_URL"  # the address is often a secret, so the environment holds it
    scan_stopped_after_minutes: Annotated[float, Meta(gt=0)] = 60
