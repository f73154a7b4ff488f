"""`[opensearch]`."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

USER_VARIABLE, PASSWORD_VARIABLE = "KP_OPENSEARCH_USER", "KP_OPENSEARCH_PASSWORD"


class OpenSearchSettings(Struct, frozen=True):
    prefix: str = "kp"
    shards: Annotated[int, Meta(ge=1, le=1024)] = 1
    replicas: Annotated[int, Meta(ge=0)] = 1
    clone: bool = True
    ca_certs: str | None = None
    aws_region: str | None = None  # signs requests with SigV4
    timeout_seconds: Annotated[float, Meta(gt=0)] = 120

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", self.prefix):
            raise ValueError("`prefix` must be 1 to 64 lower-case ASCII letters, digits, '-' or '_'")


def check_address(address: str) -> None:
    """Its messages never repeat the address, which may hold a password."""
    if "@" in address:
        raise ValueError(f"`index` holds credentials. Remove them, and set {USER_VARIABLE} and {PASSWORD_VARIABLE}.")
    try:
        parts = urlsplit(address)
        sound = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment)
    except ValueError:
        sound = False
    if not sound:
        raise ValueError('`index` is no address such as "https://search.example.com:9200".')
