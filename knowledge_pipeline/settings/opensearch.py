"""`[opensearch]`."""

from msgspec import Struct


class OpenSearchSettings(Struct, frozen=True):
    prefix: str = "kp"
