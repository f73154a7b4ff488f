"""A caller as its credentials describe it, and the ways in which a request is refused."""

import ipaddress
from collections.abc import Iterable

from msgspec import Struct

from knowledge_pipeline.model.access import DENIALS_ONLY
from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.settings import Settings


class Caller(Struct, frozen=True, kw_only=True):
    name: str
    principals: tuple[str, ...] = ()
    tenant: str | None  # None: every tenant, as on a server without authentication
    operator: bool = False
    metrics: bool = False
    events: tuple[str, ...] = ()  # the sources that it may send events to

    @property
    def shown_principals(self) -> tuple[str, ...]:
        """Without the names that only a `deny` sees, which a person would take for grants."""
        return tuple(name for name in self.principals if not name.startswith(DENIALS_ONLY))

    def collections(self, settings: Settings) -> list[str]:
        return [name for name, own in settings.collections.items() if self.tenant in (None, own.tenant)]


class Refused(Exception):
    """Its message goes to the caller."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def checked_tenant(settings: Settings, table: str, named: str | None) -> str:
    """The tenant that a table of the settings names, or the only one."""
    tenants = {collection.tenant for collection in settings.collections.values()}
    if named is None and len(tenants) == 1:
        return tenants.pop()
    if named is None:
        raise UsageError(f"{table} needs `tenant`, since there are several: {', '.join(sorted(tenants))}.")
    if named not in tenants:
        raise UsageError(f"{table} names the unknown tenant {named!r}. {suggest(named, tenants)}")
    return named


def check_sources(settings: Settings, table: str, sources: Iterable[str], tenant: str | None) -> None:
    known = [name for name in settings.sources if tenant in (None, settings.tenant_of(name))]
    for source in sources:
        if source not in known:
            raise UsageError(f"`events` in {table}: its tenant has no source {source!r}. {suggest(source, known)}")
