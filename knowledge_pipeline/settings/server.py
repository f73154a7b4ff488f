"""`[server]`, `[server.keys.NAME]` and `[server.jwt.NAME]`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from knowledge_pipeline.settings.types import Positive, Seconds

MAX_HEADER_BYTES = 64 << 10
# Only public-key signatures: with a shared secret or with `none`, whoever can verify a token can also make one.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_Filled = Annotated[str, Meta(min_length=1)]


class KeySettings(Struct, frozen=True):
    env: _Filled  # the variable that holds the key
    principals: tuple[str, ...] = ()
    tenant: str | None = None  # may be left out where there is only one
    operator: bool = False
    metrics: bool = False
    events: tuple[str, ...] = ()  # the sources that it may send events to


class JwtSettings(Struct, frozen=True):
    issuer: _Filled
    audience: _Filled
    jwks_url: _Filled
    algorithms: tuple[Algorithm, ...] = ("RS256",)
    principals: dict[str, str] = field(default_factory=lambda: {"sub": "user:", "groups": "group:"})  # claim: prefix
    tenant: str | None = None
    tenant_claim: str | None = None
    operators: tuple[str, ...] = ()  # principals
    events: dict[str, tuple[str, ...]] = {}  # for each source, the principals that may send events to it
    leeway_seconds: Seconds = 30


class ServerSettings(Struct, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    allowed_hosts: tuple[str, ...] = ()  # with authentication; empty allows any
    concurrent_searches: Positive = 16
    max_hits: Positive = 100
    max_request_bytes: Positive = 128 << 10
    max_event_bytes: Positive = 16 << 20
    keys: dict[str, KeySettings] = {}
    jwt: dict[str, JwtSettings] = {}

    @property
    def authenticates(self) -> bool:
        return bool(self.keys or self.jwt)
