"""JSON in and out through msgspec, and the OpenAPI description of the same types."""

import asyncio
from typing import Any

import msgspec
from msgspec import Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from knowledge_pipeline.server.callers import Refused

_BODY_SECONDS = 60
_REFERENCE = "#/components/schemas/{name}"
_described: list[Any] = []


class Problem(Struct, frozen=True):
    """Why a request failed, and what to do next."""

    detail: str


def answer(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def problem(status: int, detail: str) -> Response:
    response = answer(Problem(detail.encode(errors="replace").decode()), status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    if status == 503:
        response.headers["retry-after"] = "5"
    return response


async def read_body(request: Request, limit: int) -> bytes:
    """Counts what arrives, since a chunked body declares no length."""
    too_large = Refused(413, f"The request is larger than {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > limit:
                    raise too_large
    except TimeoutError, ClientDisconnect:
        raise Refused(408, "The request did not arrive in full.") from None
    return bytes(body)


def decoded[T](body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except msgspec.ValidationError as error:
        raise Refused(400, f"The request is not valid: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise Refused(400, f"The request must be JSON in UTF-8: {error}.") from None


def described(returns: Any, takes: Any = None, status: int = 200) -> dict[str, Any]:
    """The arguments of a route that put its types into the OpenAPI document."""
    responses = {
        status: {"content": _content(returns)},
        "default": {"description": "Refused or failed", "content": _content(Problem)},
    }
    body = {"requestBody": {"required": True, "content": _content(takes)}} if takes else None
    return {"status_code": status, "responses": responses, "openapi_extra": body}


def _content(kind: Any) -> dict[str, Any]:
    _described.append(kind)
    (schema,), _ = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    return {"application/json": {"schema": schema}}


def component_schemas() -> dict[str, Any]:
    return msgspec.json.schema_components(_described, ref_template=_REFERENCE)[1]
