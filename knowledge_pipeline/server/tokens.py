"""Verifies JSON Web Tokens against an issuer's published keys, and maps their claims to a caller."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import jwt

from knowledge_pipeline.model.access import DENIALS_ONLY
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.server.callers import Caller, Refused, check_sources, checked_tenant, is_loopback
from knowledge_pipeline.settings import Settings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_COGNITO_GROUPS = "cognito:groups"


class _Keys(jwt.PyJWKClient):
    """After a failed fetch it fails at once for a while, so that an outage does not tie up every thread."""

    _retry_at = 0.0

    def fetch_data(self) -> Any:
        if time.monotonic() >= self._retry_at:
            try:
                return super().fetch_data()
            except (jwt.PyJWTError, OSError, ValueError) as error:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                log.error("The signing keys at %s cannot be read: %s", self.uri, error)
        raise Refused(503, "The token cannot be checked, because its issuer's keys cannot be read. Try again.")


class Issuer:
    def __init__(self, settings: Settings, name: str) -> None:
        self._own = own = settings.server.jwt[name]
        table, address = f"[server.jwt.{name}]", urlsplit(own.jwks_url)
        if not (address.scheme == "https" or (address.scheme == "http" and is_loopback(address.hostname or ""))):
            raise UsageError(f"`jwks_url` in {table} must be an https address: these keys decide who is let in.")
        if own.tenant and own.tenant_claim:
            raise UsageError(f"{table} has both `tenant` and `tenant_claim`. Keep one.")
        if not own.algorithms:
            raise UsageError(f'`algorithms` in {table} is empty. Name those that the issuer signs with, as "RS256".')
        self._tenant = None if own.tenant_claim else checked_tenant(settings, table, own.tenant)
        check_sources(settings, table, own.events, self._tenant)
        self._keys = _Keys(own.jwks_url, timeout=5)

    def verify(self, token: str) -> Caller:
        own = self._own
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token),
                algorithms=own.algorithms,
                issuer=own.issuer,
                audience=own.audience,
                leeway=own.leeway_seconds,
                options={"require": ["exp", "iss", "aud", "sub"]},
            )
        except (jwt.PyJWTError, TypeError) as error:  # TypeError: the key is of another kind than the algorithm
            raise Refused(401, f"The token is not valid: {error}.") from None
        principals = tuple(prefix + value for name, prefix in own.principals.items() for value in _claim(claims, name))
        operator = not set(principals).isdisjoint(own.operators)
        deniable = sorted(set(self._deniable(claims)).difference(principals))
        return Caller(
            name=claims["sub"],
            principals=(*principals, *(DENIALS_ONLY + name for name in deniable)),
            tenant=self._tenant or self._claimed_tenant(claims),
            operator=operator,
            metrics=operator,
            events=tuple(source for source, senders in own.events.items() if not set(principals).isdisjoint(senders)),
        )

    def _deniable(self, claims: Mapping[str, Any]) -> Iterator[str]:
        """The names by which a `deny` may mean this caller. They are guesses, so they must grant nothing."""
        mapped = self._own.principals
        for name, prefix in {_COGNITO_GROUPS: mapped.get("groups", "group:"), **mapped}.items():
            yield from (prefix + spelling for value in _claim(claims, name) for spelling in _spellings(value))

    def _claimed_tenant(self, claims: Mapping[str, Any]) -> str:
        tenants = _claim(claims, self._own.tenant_claim or "")
        if len(tenants) != 1:
            raise Refused(401, f"The token must name one tenant in its claim {self._own.tenant_claim!r}.")
        return tenants[0]


def _spellings(value: str) -> Iterator[str]:
    """Keycloak gives a group as a path, `/top/hr`. Its members belong to each group on the way, by name and by path."""
    yield value
    parts = [part for part in value.split("/") if part] if value.startswith("/") else []
    for depth, part in enumerate(parts, 1):
        path = "/".join(parts[:depth])
        yield from (part, path, f"/{path}")


def _claim(claims: Mapping[str, Any], name: str) -> list[str]:
    """The values of a claim; a dotted name reaches into objects. A dropped value could slip past a `deny`."""
    elsewhere = claims.get("_claim_names")
    too_many = name == "groups" and claims.get("hasgroups") and not claims.get(name)  # Entra's other way to say so
    if too_many or (isinstance(elsewhere, dict) and name in elsewhere):
        raise Refused(401, f"The token only refers to its claim {name!r}. The issuer must put the values in it.")
    found: Any = claims
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    values = found if isinstance(found, list) else [] if found is None else [found]
    if any(type(value) not in (str, int) for value in values):
        raise Refused(401, f"The token's claim {name!r} must be text or a list of texts.")
    return [normalize(str(value)) for value in values if value != ""]


def claimed_issuer(token: str) -> str | None:
    """Unverified: it only chooses among the configured issuers."""
    try:
        issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
    except jwt.PyJWTError, RecursionError:
        return None
    return issuer if isinstance(issuer, str) else None
