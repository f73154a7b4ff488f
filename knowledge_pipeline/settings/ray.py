"""`[ray]`."""

import re

from msgspec import Struct

from knowledge_pipeline.settings.types import Positive


class RaySettings(Struct, frozen=True):
    address: str
    wait_seconds: Positive = 300  # for a node that can take work, as an autoscaler may have to start one

    def __post_init__(self) -> None:
        found = re.fullmatch(r"(?:ray://)?(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})", self.address, re.ASCII)
        if not (found and 0 < int(found[1]) < 2**16):
            raise ValueError('`address` is "HOST:6379" on a machine of the cluster, and "ray://HOST:10001" on another')
