"""A loopback proxy in front of a real server, to add what that server lacks: TLS, logins and faults."""

import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()

    @classmethod
    def json(cls, status, value):
        return cls(status, json.dumps(value).encode(), (("Content-Type", "application/json"),))


class Proxy:
    """`rule` is given each request, and returns an answer, or None to let the real server give it."""

    def __init__(self, target, certificate):
        self.address, self.requests, self.rule = "", [], lambda request: None
        self._target, self._certificate, self._port = urlsplit(target).netloc, certificate, 0

    def start(self):
        """On the port that it had before."""
        self._server = server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler, bind_and_activate=False)
        server.request_queue_size = 128
        server.server_bind()
        server.server_activate()
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.proxy, server.connections, self._port = self, set(), server.server_port
        self.address = f"{'https' if self._certificate else 'http'}://127.0.0.1:{self._port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        """As a server that has ended: open connections break, and new ones are refused."""
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def forward(self, request):
        connection = HTTPConnection(self._target, timeout=120)
        try:
            dropped = ("content-length", "expect", "accept-encoding")
            signed = request.headers.get("authorization", "")
            headers = {name: v for name, v in request.headers.items() if name not in dropped or name in signed}
            connection.request(request.method, request.path, request.body or None, headers)
            response = connection.getresponse()
            return Answer(response.status, response.read(), tuple(response.getheaders()))
        finally:
            connection.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        proxy, headers = self.server.proxy, {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        proxy.requests.append(request)
        answer = proxy.rule(request) or proxy.forward(request)
        self.send_response_only(answer.status)
        sent = {name.title(): value for name, value in answer.headers if name.lower() != "transfer-encoding"}
        for name, value in {"Content-Length": len(answer.body), **sent}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else answer.body)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = serve

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)


@contextmanager
def proxy_to(target, certificate=None):
    """`certificate` is a PEM file that holds its key too."""
    proxy = Proxy(target, certificate)
    proxy.start()
    try:
        yield proxy
    finally:
        proxy.stop()
