"""OpenSearch and S3 stop, stall or are busy in the middle of a sync; and Ctrl-C."""

import os
import re
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from tests.faults.corpus import problems, served
from tests.faults.endpoint import answer
from tests.faults.processes import Kp, kp
from tests.project import KP
from tests.proxy import Answer, proxy_to


def faulty(proxy, fault, over):
    """What a server answers while it has the fault."""

    def rule(request):
        if fault == "stall":
            over.wait(120)
        return Answer(fault if isinstance(fault, int) else 503)

    if fault == "stop":
        proxy.stop()
    proxy.rule = rule


def strike(project, proxy, fault, write):
    """Returns what a sync says whose server has the fault from this write on."""
    running, over = Kp(project, "sync", stop_at=write), threading.Event()
    assert running.stopped()
    faulty(proxy, fault, over)
    try:
        return running.go_on().ends(1)
    finally:
        proxy.rule = lambda request: None
        over.set()
        if fault == "stop":
            proxy.start()


def test_opensearch_fails_midway(clustered, corpus, opensearch):
    faults = [
        ("stop", "/_mapping", "cannot be reached"),
        ("stall", "/_bulk", "did not answer within 3 s"),
        (429, "/_settings", "with 429"),
        (503, "/_aliases", "with 503"),
    ]
    with proxy_to(opensearch) as proxy:
        kp(clustered, "sync")
        before, direct = served(clustered), dict(clustered.top)
        corpus.edit()
        for fault, write, cause in faults:
            clustered.top = direct | {
                "index": proxy.address,
                "opensearch.timeout_seconds": 3 if fault == "stall" else 120,
            }
            clustered.configure()
            said = strike(clustered, proxy, fault, write)
            assert f"OpenSearch at {proxy.address}" in said and cause in said, said
            assert served(clustered) == before
        kp(clustered, "sync")
        assert (served(clustered), problems(clustered)) == (corpus.texts, {})


def test_s3_fails_midway(remote, corpus, s3, monkeypatch):
    faults = [
        ("stop", "table raw_snapshots", "(?i)connect"),
        ("stall", "/blobs/", "(?i)timeout|timed out"),
        (429, "table chunks", "429"),
        (503, "table releases", "503"),
    ]
    kp(remote, "sync")
    before = served(remote)
    with proxy_to(s3.meta.endpoint_url) as proxy:
        for fault, write, cause in faults:
            corpus.edit()
            with monkeypatch.context() as patch:
                patch.setenv("AWS_ENDPOINT_URL", proxy.address)
                patch.setenv("AWS_MAX_ATTEMPTS", "1")
                patch.setenv("KP_S3_TIMEOUT_SECONDS", "2" if fault == "stall" else "60")
                said = strike(remote, proxy, fault, write)
            assert "s3://" in said and re.search(cause, said), said
            assert served(remote) == before
    kp(remote, "sync")
    assert (served(remote), problems(remote)) == (corpus.texts, {})


def test_servers_that_are_busy_now_and_then_are_waited_for(remote, corpus, s3, monkeypatch):
    def busy_once_for_each_kind(request):
        kind = request.method, request.path.partition("?")[0].rpartition("/")[2][-5:].strip("0123456789abcdef")
        if kind not in seen and "_aliases" not in request.path:  # a swap is never sent twice
            seen.add(kind)
            return Answer(503 if len(seen) % 2 or "/store/" in request.path else 429) if len(seen) % 3 == 0 else None
        return None

    seen = set()
    with proxy_to(s3.meta.endpoint_url) as store, proxy_to(remote.top["index"]) as index:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.address)
        remote.top["index"] = index.address
        remote.configure()
        store.rule = index.rule = busy_once_for_each_kind
        kp(remote, "sync")
        assert len(seen) > 10
        assert served(remote) == corpus.texts


def test_ctrl_c_ends_a_sync_that_waits_for_a_silent_server_and_leaves_no_process(local, corpus, endpoint):
    """The endpoint stays silent until the sync has ended, so the sync cannot have waited for it."""
    asked, over = threading.Event(), threading.Event()

    def silent(request):
        asked.set()
        over.wait(200)
        return answer(request)

    endpoint.rule = silent
    process = subprocess.Popen([KP, "sync"], cwd=local.root, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        assert asked.wait(120)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        errors = process.communicate(timeout=60)[1]  # it returns when every worker has closed the stream
        assert (process.returncode, "Traceback" in errors) == (130, False), errors
        assert_no_process_is_left(process.pid)
    finally:
        over.set()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    kp(local, "sync")
    assert served(local) == corpus.texts


def assert_no_process_is_left(group):
    for _ in range(300):
        listed = subprocess.run(["ps", "-A", "-o", "pgid=,stat=,args="], capture_output=True, text=True, check=True)
        rows = [line.split(None, 2) for line in listed.stdout.splitlines()]
        if not (left := [row for row in rows if row[0] == str(group) and not row[1].startswith("Z")]):
            return
        time.sleep(0.1)
    pytest.fail(f"These are left: {left}")
