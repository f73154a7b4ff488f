"""Listens, and runs the application under uvicorn."""

import socket

import uvicorn
from starlette.types import ASGIApp

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.server.callers import is_loopback
from knowledge_pipeline.settings.server import MAX_HEADER_BYTES, ServerSettings


def listen(settings: ServerSettings, host: str, port: int) -> socket.socket:
    if not (settings.authenticates or is_loopback(host)):
        raise UsageError(
            f"Without authentication the server listens on loopback only, not on {host!r}. "
            "Add an API key under [server.keys.NAME] or an issuer under [server.jwt.NAME]."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host} port {port}: {error.strerror}. Try --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets of its own
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(app: ASGIApp, *, access_log: bool = False) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",  # the parser with a limit on headers
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=access_log,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's, which would otherwise reuse closed connections
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
