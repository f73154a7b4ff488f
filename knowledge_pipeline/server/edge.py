"""What every request and response passes: the host check, security headers and request metrics."""

import re
import time

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from knowledge_pipeline.server.callers import is_loopback
from knowledge_pipeline.server.metrics import Traffic
from knowledge_pipeline.server.wire import problem
from knowledge_pipeline.settings.server import MAX_HEADER_BYTES, ServerSettings

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cache-control", b"no-store"),  # a cached answer would outlive a revoke
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
]
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")


class Edge:
    def __init__(self, app: ASGIApp, settings: ServerSettings, traffic: Traffic) -> None:
        self._app, self._settings, self._traffic = app, settings, traffic
        self._allowed = {host.lower() for host in settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, send_marked)
        finally:
            # The route's name, never the path: a path holds ids, and there is no end of them.
            self._traffic.count(getattr(scope.get("route"), "name", "other"), status, time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> Response | None:
        # The parser stops headers that never end, but lets through any that arrive in one piece.
        size = len(scope["path"]) + len(scope["query_string"]) + sum(len(k) + len(v) for k, v in scope["headers"])
        if size > MAX_HEADER_BYTES:
            return problem(431, f"The address and headers are larger than {MAX_HEADER_BYTES:,} bytes.")
        named = _HOST.fullmatch(Headers(scope=scope).get("host", "").lower())
        host = named[1] or named[2] if named else ""
        if not self._settings.authenticates:
            # A web page can point its own name at 127.0.0.1, but it cannot change the Host that the browser sends.
            local = is_loopback(host) and is_loopback((scope.get("client") or ("",))[0])
            return None if local else problem(421, "Without authentication this server answers only as localhost.")
        # Probes come by address, and learn nothing.
        if self._allowed and host not in self._allowed and scope["path"] not in ("/health", "/ready"):
            return problem(421, "This host name is not among `allowed_hosts` in [server].")
        return None
