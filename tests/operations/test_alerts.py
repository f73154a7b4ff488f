import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.operations.alerts import conditions
from tests.project import TRAVEL, ingest


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.received.append((body["condition"], body["state"]))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.received = 200, []
    monkeypatch.setenv("KP_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_one_webhook_when_trouble_starts_and_one_when_it_ends(synced, webhook):
    synced.kp("status", "--check")
    synced.block("scan.txt")
    webhook.status = 503
    synced.sync()
    webhook.status = 200
    synced.sync()
    synced.sync()
    assert webhook.received == [("blocked", "firing")]
    assert "structure failed" in synced.kp("status", "--check", status=3).stdout

    synced.remove("scan.txt")
    synced.sync()
    synced.docs.rename(synced.root / "away")
    synced.sync(errors=True)
    synced.docs.mkdir()
    synced.sync()
    assert webhook.received[1:] == [
        ("blocked", "resolved"),
        ("source:docs", "firing"),
        ("held", "firing"),
        ("source:docs", "resolved"),
    ]


def test_stopped_scanning_and_an_old_backlog_are_noticed(synced):
    def after(minutes):
        return set(conditions(synced.run(now=utc_now() + timedelta(minutes=minutes)), "main", synced.status()))

    assert (after(30), after(90)) == (set(), {"scanning:docs"})
    synced.write("travel.md", TRAVEL + "More.")
    ingest(synced.run())
    assert (after(5), after(30)) == (set(), {"freshness"})
