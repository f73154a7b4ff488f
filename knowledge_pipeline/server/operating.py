"""The routes for those who run the pipeline: health, metrics, status, releases and event intake."""

import logging
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from knowledge_pipeline.model.errors import NotFound
from knowledge_pipeline.model.metadata import read_json
from knowledge_pipeline.operations.generations import Listed, list_generations
from knowledge_pipeline.server.callers import Caller, Refused
from knowledge_pipeline.server.metrics import exposition
from knowledge_pipeline.server.overview import Overview
from knowledge_pipeline.server.service import Identified, Reachable, Service, Shared
from knowledge_pipeline.server.wire import answer, described, read_body
from knowledge_pipeline.sources.inbox import MalformedEvent, submit
from knowledge_pipeline.workers.run import Run

log = logging.getLogger(__name__)
router = APIRouter(tags=["operate"])


class Health(Struct, frozen=True):
    ok: bool


class Identity(Struct, frozen=True, kw_only=True):
    """What the server makes of the caller's credentials."""

    name: str
    authenticated: bool
    principals: tuple[str, ...]
    tenant: str | None
    operator: bool
    collections: list[str]


class Accepted(Struct, frozen=True):
    """The events are in the source's inbox. The next sync applies them."""

    accepted: int


@router.get("/health", **described(Health))
async def health() -> Response:
    """Whether the process is alive. It needs no credentials."""
    return answer(Health(True))


@router.get("/ready", **described(Health))
def ready(service: Shared) -> Response:
    """200 if a collection can be searched, else 503. It needs no credentials."""
    # One new or broken collection must not take the others out of a load balancer; `kp_up` tells them apart.
    ok = any(answers() for answers in service.answers.values())
    return answer(Health(ok), 200 if ok else 503)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(service: Shared, caller: Identified) -> Response:
    """Prometheus metrics of this process and of the caller's tenant."""
    if not caller.metrics:
        raise Refused(403, "This needs a key with `metrics = true`, or an operator's key or token.")
    states = {name: (service.answers[name](), _state(service, name)) for name in caller.collections(service.settings)}
    text = exposition(service.traffic, states, sizes=service.settings.server.authenticates)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _state(service: Service, collection: str) -> Overview | None:
    try:
        return service.overviews[collection]()
    except Exception as error:  # metrics matter most when something is broken
        log.warning("The state of %s cannot be read: %s", collection, error)
        return None


@router.get("/v1/me", **described(Identity), tags=["read"])
def me(service: Shared, caller: Identified) -> Response:
    """The caller's principals, and the collections that it can reach."""
    return answer(
        Identity(
            name=caller.name,
            authenticated=service.settings.server.authenticates,
            principals=caller.shown_principals,
            tenant=caller.tenant,
            operator=caller.operator,
            collections=caller.collections(service.settings),
        )
    )


@router.get("/v1/collections/{collection}/status", **described(Overview))
def status(name: Reachable, service: Shared, caller: Identified) -> Response:
    """Operators only: gates, lag, the quarantine, and what waits for a person."""
    service.require_operator(caller, name)
    return answer(service.overviews[name]())


@router.get("/v1/collections/{collection}/releases", **described(list[Listed]))
def releases(
    name: Reachable, service: Shared, caller: Identified, most: Annotated[int, Query(ge=1, le=200)] = 20
) -> Response:
    """Operators only: the newest generations, with their gates."""
    service.require_operator(caller, name)
    return answer(list_generations(Run(service.store), name, most))


@router.post("/v1/sources/{source}/events", **described(Accepted, dict[str, Any] | list[dict[str, Any]], 202))
async def events(source: str, request: Request, service: Shared, caller: Identified) -> Response:
    """Takes one event or a list of them: all, or if any is malformed, none."""
    settings = service.settings
    if not caller.events:
        raise Refused(403, "Sending events needs a key or token with the `events` permission.")
    if source not in caller.events or settings.tenant_of(source) != caller.tenant:
        raise NotFound("There is no such source, or you may not send events to it.")
    body = await read_body(request, settings.server.max_event_bytes)
    return answer(await run_in_threadpool(_accept, service, caller, source, body), 202)


def _accept(service: Service, caller: Caller, source: str, body: bytes) -> Accepted:
    service.require_standing(caller, service.settings.sources[source].collection)
    try:
        given = read_json(body)  # the inbox's own reader, which refuses a repeated key such as a second `allow`
    except ValueError as error:
        raise Refused(400, f"The request cannot be read: {error}.") from None
    batch = given if isinstance(given, list) else [given]
    try:
        submit(service.store, source, batch)
    except MalformedEvent as error:
        raise Refused(400, str(error)) from None
    return Accepted(len(batch))
