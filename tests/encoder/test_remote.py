"""An OpenAI-compatible endpoint. The server here is ours, and the real model answers behind it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from knowledge_pipeline.operations.rollback import rollback
from knowledge_pipeline.settings import DEFAULT_MODEL

KEY = "not-a-real-key"


@pytest.fixture
def endpoint(encoder, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            inputs = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            status = server.statuses.pop(0) if server.statuses else 200
            status = status if self.headers["Authorization"] == f"Bearer {KEY}" else 401
            status = 413 if max(encoder.input_tokens(inputs)) > 512 else status
            server.requests.append((status, len(inputs)))
            # Reversed and scaled, so that neither the local model's vectors nor their order would pass for these.
            rows = (encoder.encode_documents(inputs)[:, ::-1] * 3).tolist()
            body = json.dumps({"data": [{"index": at, "embedding": row} for at, row in enumerate(rows)][::-1]})
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.statuses, server.requests = [], []
    server.toml = f'[encoder]\nendpoint = "http://127.0.0.1:{server.server_port}/v1"\nmodel = "served"\n'
    server.toml += f'tokenizer = "{DEFAULT_MODEL}"\nbatch_size = 2\n'
    monkeypatch.setenv("KP_ENCODER_API_KEY", KEY)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_queries_follow_the_generations_model_through_a_change_and_a_rollback(synced, endpoint):
    reader = synced.open()

    def best():
        before = len(endpoint.requests)
        hit = reader.search("Travel\nReceipts are repaid within thirty days.", mode="vector").hits[0]
        return hit.path, round(hit.score, 2), len(endpoint.requests) - before

    synced.configure(more=endpoint.toml + "dimensions = 384")
    reader = synced.open()
    assert best() == ("travel.md", 1.0, 0)
    endpoint.statuses = [429]
    assert synced.sync().work == {"parsed": 0, "embedded": 3}
    assert sorted(status for status, _ in endpoint.requests[:3]) == [200, 200, 429]
    assert max(inputs for _, inputs in endpoint.requests) == 2
    assert best() == ("travel.md", 1.0, 1)
    assert reader.search("영수증 " * 2000, mode="vector").hits
    rollback(synced.run(), "main")
    assert best() == ("travel.md", 1.0, 0)
    assert not any(KEY.encode() in file.read_bytes() for file in synced.root.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("dimensions", "key", "cause"), [(768, KEY, "384 dimensions"), (384, "x", "KP_ENCODER_API_KEY")]
)
def test_a_wrong_endpoint_is_named_and_the_release_keeps_serving(synced, endpoint, monkeypatch, dimensions, key, cause):
    monkeypatch.setenv("KP_ENCODER_API_KEY", key)
    synced.configure(more=f"{endpoint.toml}dimensions = {dimensions}")
    assert cause in synced.sync(errors=True).errors[0]
    assert synced.search("receipts", mode="vector")[0].path == "travel.md"
