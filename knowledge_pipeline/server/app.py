"""Assembles the HTTP application."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from knowledge_pipeline.model.errors import NotFound, PipelineError
from knowledge_pipeline.search.filters import BadSearch
from knowledge_pipeline.server import operating, reading
from knowledge_pipeline.server.callers import Refused
from knowledge_pipeline.server.edge import Edge
from knowledge_pipeline.server.service import Service
from knowledge_pipeline.server.wire import component_schemas, problem
from knowledge_pipeline.store.catalog import Store

log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page")


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"].setdefault("schemas", {}).update(component_schemas())
        return document


def create_app(store: Store) -> ASGIApp:
    service = Service(store)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        for answers in service.answers.values():
            await run_in_threadpool(answers)
        yield
        service.pages.close()

    # FastAPI's own documentation pages load their scripts from other hosts.
    app = _Api(
        title="knowledge-pipeline",
        version=version("knowledge-pipeline"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.include_router(reading.router)
    app.include_router(operating.router)
    app.add_route("/", lambda request: FileResponse(_PAGE / "index.html"), name="page")
    app.add_route("/docs", lambda request: RedirectResponse("./#/api"), name="page")
    app.mount("/page", StaticFiles(directory=_PAGE), name="page")
    for kind in (Refused, PipelineError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    return Edge(app, store.settings.server, service.traffic)


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case Refused():
            return problem(error.status, str(error))
        case NotFound():
            return problem(404, str(error))
        case BadSearch():
            return problem(400, str(error))
        case RequestValidationError():
            return problem(400, " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors()))
        case HTTPException():
            response = problem(error.status_code, f"{error.detail}. /openapi.json lists the routes.")
            response.headers.update(error.headers or {})
            return response
        case PipelineError():
            # These messages name files and hosts of the installation.
            log.error("%s", error)
            operator = getattr(getattr(request.state, "caller", None), "operator", False)
            return problem(503, str(error) if operator else "The collection cannot answer now. The log says why.")
    response = problem(500, "The server failed. Its log says why.")
    response.headers["connection"] = "close"  # uvicorn does close it, and the next request on it would be lost
    return response
