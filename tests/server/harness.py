"""The real server on loopback, an issuer of tokens beside it, and a small PDF."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from knowledge_pipeline.server.app import create_app
from knowledge_pipeline.server.run import address_of, http_server, listen

KEYS = {
    name: f"{name}-key-for-these-tests-only-0123456789" for name in ("staff", "hr", "ops", "scraper", "cms", "rival")
}
MAIN = "/v1/collections/main"


class Site:
    def __init__(self, project, client):
        self.project, self.client, self.url = project, client, str(client.base_url)

    def request(self, method, path, who=None, **options):
        """`who` is a name in KEYS, or else the credential itself."""
        headers = {"Authorization": f"Bearer {KEYS.get(who, who)}"} if who else {}
        return self.client.request(method, path, headers=headers | options.pop("headers", {}), **options)

    def get(self, path, who=None, **options):
        return self.request("GET", path, who, **options)

    def search(self, query, who=None, params=None, **body):
        return self.request(
            "POST", f"{MAIN}/search", who, params=params, json={"query": query, "mode": "keyword"} | body
        )

    def hits(self, *arguments, **options):
        return self.search(*arguments, **options).raise_for_status().json()["hits"]

    def paths(self, *arguments, **options):
        return {hit["path"] for hit in self.hits(*arguments, **options)}


@contextmanager
def serving(project):
    store = project.run().store
    with patch.dict("os.environ", {f"KEY_{name}": key for name, key in KEYS.items()}):
        server = http_server(create_app(store))
    with listen(store.settings.server, "127.0.0.1", 0) as listener:
        address = address_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                client.get("/health").raise_for_status()
                yield Site(project, client)
        finally:
            server.should_exit = True
            thread.join()


def said(response):
    return response.status_code, response.json()


class TokenIssuer:
    NAME = "https://login.example.com"

    def __init__(self):
        self.keys, self.working, self.fetches = {}, True, 0
        self.add_key("first")
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.fetches += 1
                keys = [
                    {**jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True), "kid": name}
                    for name, key in issuer.keys.items()
                ]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"keys": keys}).encode() if issuer.working else b"<h1>Maintenance</h1>")

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add_key(self, name):
        self.keys[name] = rsa.generate_private_key(65537, 2048)

    def table(self, more=""):
        address = f"http://127.0.0.1:{self._server.server_port}/keys"
        return f'[server.jwt.login]\nissuer = "{self.NAME}"\naudience = "kp"\njwks_url = "{address}"\n{more}\n'

    def token(self, *, kid="first", key=None, algorithm="RS256", **given):
        """A claim that is given as None is left out."""
        claims = {"iss": self.NAME, "aud": "kp", "sub": "lee", "exp": time.time() + 3600, "org": "default", **given}
        kept = {name: value for name, value in claims.items() if value is not None}
        signing = None if algorithm == "none" else jwt.Key.load(key or self.keys[kid], algorithm)
        return jwt.encode(kept, signing, algorithm, {"kid": kid})


def pdf(*pages, annotation=""):
    """Each page is a heading and one line of text. `annotation` is the inside of a dictionary on every page."""
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for heading, text in pages:
        stream = f"BT /F 24 Tf 72 680 Td ({heading}) Tj ET BT /F 12 Tf 72 500 Td ({text}) Tj ET"
        annotations = f"/Annots [<< /Type /Annot {annotation} >>]" if annotation else ""
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            f"/Resources << /Font << /F 3 0 R >> >> {annotations} >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    return f"{text}{table}trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n".encode()
