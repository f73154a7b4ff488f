"""What the routes share, and the dependencies through which they learn who asks and about which collection."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.errors import NotFound
from knowledge_pipeline.model.revocations import Revocations
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.search.knowledge_base import KnowledgeBase
from knowledge_pipeline.server.auth import Authenticator
from knowledge_pipeline.server.callers import Caller, Refused
from knowledge_pipeline.server.drawing import PageDrawer
from knowledge_pipeline.server.metrics import Traffic
from knowledge_pipeline.server.overview import Overview, overview
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

log = logging.getLogger(__name__)

FRESH_SECONDS = 5


class Recent[T]:
    """A value that is worked out again once it is a few seconds old, by one thread at a time."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute, self._lock = compute, threading.Lock()
        self._kept: tuple[float, T] | None = None

    def __call__(self) -> T:
        with self._lock:
            if not self._kept or time.monotonic() - self._kept[0] >= FRESH_SECONDS:
                value = self._compute()
                self._kept = time.monotonic(), value
            return self._kept[1]


class Service:
    def __init__(self, store: Store) -> None:
        self.store, self.settings = store, store.settings
        self.authenticator = Authenticator(self.settings)
        self.traffic, self.pages = Traffic(), PageDrawer()
        self._turns = asyncio.Semaphore(self.settings.server.concurrent_searches)
        self.bases = {name: KnowledgeBase(store, name) for name in self.settings.collections}
        self.answers = {name: Recent(partial(self._answers, name)) for name in self.bases}
        self.overviews = {name: Recent(partial(self._overview, name)) for name in self.bases}

    async def in_turn[T](self, request: Request, work: Callable[[], T]) -> T:
        """Under overload, searches wait here, where one whose caller has given up costs nothing more."""
        waits = self._turns.locked()
        async with self._turns:
            if waits and await request.is_disconnected():
                raise Refused(499, "The caller has gone.")
            return await run_in_threadpool(work)

    def _answers(self, collection: str) -> bool:
        """A real search, which also loads the index and the model ahead of the first caller."""
        try:
            self.bases[collection].search("ready", k=1)
        except Exception as error:  # whatever the cause, the answer is no
            log.warning("%s cannot be searched: %s", collection, error)
            return False
        return True

    def _overview(self, collection: str) -> Overview:
        return overview(Run(self.store), collection)

    def require_standing(self, caller: Caller, collection: str) -> None:
        """A principal that is revoked everywhere loses its privileges too, although its token is still valid."""
        if Revocations(self.store.decisions[collection].current()).bars(held_by(caller.principals)):
            raise Refused(403, "Your access has been revoked.")

    def require_operator(self, caller: Caller, collection: str) -> None:
        if not caller.operator:
            raise Refused(403, "This needs an operator's key or token.")
        self.require_standing(caller, collection)


class Reader(NamedTuple):
    """One collection, and the principals that a request reads it as."""

    base: KnowledgeBase
    principals: tuple[str, ...]


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Shared = Annotated[Service, Depends(_service)]
_bearer = HTTPBearer(auto_error=False, description="An API key or a JSON Web Token.")


async def _caller(
    request: Request, service: Shared, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    identify = partial(service.authenticator.identify, bearer.credentials if bearer else None)
    request.state.caller = caller = await run_in_threadpool(identify) if service.authenticator.may_wait else identify()
    return caller


Identified = Annotated[Caller, Depends(_caller)]


async def _collection(collection: str, service: Shared, caller: Identified) -> str:
    if collection not in caller.collections(service.settings):
        raise NotFound("There is no such collection, or you may not read it.")
    return collection


Reachable = Annotated[str, Depends(_collection)]


async def _reader(
    request: Request,
    service: Shared,
    caller: Identified,
    name: Reachable,
    others: Annotated[
        list[str] | None, Query(alias="as", description="Operators only: read as these principals, not as yourself.")
    ] = None,
) -> Reader:
    if not others:
        return Reader(service.bases[name], caller.principals)
    await run_in_threadpool(service.require_operator, caller, name)
    log.info("The operator %r reads %s as %r: %s", caller.name, name, others, request.scope["route"].name)
    return Reader(service.bases[name], tuple(normalize(other).strip() for other in others))


Reading = Annotated[Reader, Depends(_reader)]
