"""`[server]`."""

from msgspec import Struct


class ServerSettings(Struct, frozen=True):
    host: str = "127.0.0.1"
