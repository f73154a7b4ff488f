"""Turns a request's bearer credential, an API key or a token, into a caller."""

import hashlib
import hmac
import os

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.server.callers import Caller, Refused, check_sources, checked_tenant
from knowledge_pipeline.server.tokens import Issuer, claimed_issuer
from knowledge_pipeline.settings import Settings

MIN_KEY_CHARACTERS = 24
_ANYONE = Caller(name="anyone", tenant=None, metrics=True)


class Authenticator:
    """Reads the keys from the environment once. A fault in the settings stops the server from starting."""

    def __init__(self, settings: Settings) -> None:
        server = settings.server
        self._required = server.authenticates
        self._keys = dict(_key(settings, name) for name in server.keys)
        self._issuers = {own.issuer: Issuer(settings, name) for name, own in server.jwt.items()}
        if len(self._keys) < len(server.keys):
            raise UsageError("Two tables under [server.keys] have the same key. Give each its own.")
        if len(self._issuers) < len(server.jwt):
            raise UsageError("Two tables under [server.jwt] have the same `issuer`. Keep one.")

    @property
    def may_wait(self) -> bool:
        """Whether `identify` may have to fetch an issuer's keys."""
        return bool(self._issuers)

    def identify(self, credential: str | None) -> Caller:
        if not self._required:
            return _ANYONE
        if not credential:
            raise Refused(401, "Send an API key or a token, as `Authorization: Bearer ...`.")
        given = _digest(credential)
        if matches := [caller for digest, caller in self._keys.items() if hmac.compare_digest(digest, given)]:
            return matches[0]
        if issuer := self._issuers.get(claimed_issuer(credential) or ""):
            return issuer.verify(credential)
        raise Refused(401, "This is neither a known API key nor a token of a known issuer.")


def _digest(key: str) -> bytes:
    """Digests are compared, so that the time taken does not tell a key's length either."""
    return hashlib.sha256(key.encode()).digest()


def _key(settings: Settings, name: str) -> tuple[bytes, Caller]:
    own, table = settings.server.keys[name], f"[server.keys.{name}]"
    key = os.environ.get(own.env, "").strip()
    if len(key) < MIN_KEY_CHARACTERS or not key.isascii():
        # The variable is not named: someone may have written the key itself there.
        raise UsageError(
            f"The environment variable that `env` in {table} names must hold a key of at least {MIN_KEY_CHARACTERS} "
            "ASCII characters. `openssl rand -hex 32` makes one."
        )
    tenant = checked_tenant(settings, table, own.tenant)
    check_sources(settings, table, own.events, tenant)
    return _digest(key), Caller(
        name=name,
        principals=own.principals,
        tenant=tenant,
        operator=own.operator,
        metrics=own.metrics or own.operator,
        events=own.events,
    )
