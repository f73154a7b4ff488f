"""`[automation]`: the sensors, the nightly schedule and lineage events."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from knowledge_pipeline.settings.types import Positive


class AutomationSettings(Struct, frozen=True):
    scan_interval_seconds: Positive = 5
    nightly_at: str = "02:00"  # in the project's time zone
    keep_runs_days: Annotated[int, Meta(ge=0, le=36500)] = 30  # in Dagster's history; 0 keeps them all
    openlineage_url: str | None = None  # else $OPENLINEAGE_URL
    openlineage_namespace: str = "knowledge-pipeline"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", self.nightly_at):
            raise ValueError('`nightly_at` is a time of day such as "02:00"')
        if self.openlineage_url and not re.match(r"https?://[^/@]+(/|$)", self.openlineage_url):
            raise ValueError("`openlineage_url` is an http(s) address with no password; set OPENLINEAGE_API_KEY")
