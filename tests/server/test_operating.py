import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.operations.revoke import revoke
from tests.project import HR_RULE, KP, SALARY, TRAVEL, Project, ingest
from tests.server.harness import MAIN, Site, said, serving

KEYS = """
[server.keys]
staff = { env = "KEY_staff" }
ops = { env = "KEY_ops", operator = true, principals = ["user:park"] }
"""
EVENT = {"specversion": "1.0", "id": "1", "source": "cms", "type": "upsert", "subject": "news.md", "sequence": 1}


@pytest.fixture
def uncached(monkeypatch):
    monkeypatch.setattr("knowledge_pipeline.server.service.FRESH_SECONDS", 0)


def metric(text, name, **labels):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    (value,) = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return value


def test_an_operator_sees_gates_lag_releases_and_the_quarantine(site):
    status = site.get(f"{MAIN}/status", "ops").json()["status"]
    assert [finding["path"] for finding in status["quarantined"]] == ["hr/broken.docx"]
    assert "total_lag_p95_seconds" in status["verdicts"][-1]["metrics"]
    newest = site.get(f"{MAIN}/releases", "ops").json()[0]
    assert (newest["generation"], newest["state"]) == (status["generation"], "active")
    assert newest["gates"] == {verdict["gate"]: verdict["status"] for verdict in status["verdicts"]}


def test_metrics_give_the_slos_and_name_no_document_and_no_other_tenant(site):
    hit = site.hits("zirconium", "hr")[0]
    site.get(f"{MAIN}/documents/{hit['document_id']}", "hr")
    text = site.get("/metrics", "scraper").text
    assert [metric(text, f"kp_{name}") for name in ("up", "documents", "quarantined", "backlog")] == [1, 8, 1, 0]
    assert metric(text, "kp_gate_status", gate="completeness", status="warned") == 1
    assert metric(text, "kp_lag_seconds", stage="total", percentile="95") > 0
    assert metric(text, "kp_http_requests_total", route="document", status="200") >= 1
    assert not re.search(r"zirconium|salary|broken|doc_|theirs", text)
    assert site.get("/metrics", "staff").status_code == 403
    assert said(site.get("/health")) == said(site.get("/ready")) == (200, {"ok": True})


def test_it_follows_the_first_release_later_ones_and_a_revoke(project, uncached):
    project.configure(more=KEYS)
    with serving(project) as site:
        assert [site.get("/ready").status_code, site.search("receipts", "staff").status_code] == [503, 503]
        assert metric(site.get("/metrics", "ops").text, "kp_up") == 0
        project.write("travel.md", TRAVEL)
        project.sync()
        assert site.get("/ready").status_code == 200
        project.write("travel.md", TRAVEL.replace("thirty", "ten"))
        ingest(project.run())
        assert metric(site.get("/metrics", "ops").text, "kp_backlog") == 1
        assert answers_through_a_sync(site) == {("g000001", "thirty"), ("g000002", "ten")}
        assert metric(site.get("/metrics", "ops").text, "kp_backlog") == 0

        citation = site.hits("receipts", "staff")[0]["citation"]["id"]
        revoke(project.run(), "main", "travel.md", None)
        assert not site.hits("receipts", "staff")
        assert site.get(f"{MAIN}/citations/{citation}", "staff").status_code == 404
        revoke(project.run(), "main", None, "user:park")
        assert site.search("receipts", "ops", {"as": "group:hr"}).status_code == 403


def test_it_serves_from_opensearch_too(tmp_path, opensearch, prefix):
    project = Project(tmp_path, index=opensearch, **{"opensearch.prefix": prefix})
    project.configure(source=HR_RULE, more=KEYS)
    project.write("travel.md", TRAVEL)
    project.write("hr/salary.md", SALARY)
    project.sync()
    with serving(project) as site:
        (hit,) = site.hits("receipts zirconium", "staff", mode="hybrid")
        assert site.get(f"{MAIN}/citations/{hit['citation']['id']}", "staff").json()["passage"]["path"] == "travel.md"
        assert site.paths("zirconium", "ops", {"as": "group:hr"}) == {"hr/salary.md"}
        revoke(project.run(), "main", "travel.md", None)
        assert not site.hits("receipts", "staff", mode="hybrid")


def answers_through_a_sync(site):
    def answer():
        found = site.search("receipts", "staff").raise_for_status().json()
        return found["generation"], found["hits"][0]["text"].split()[-2]

    def keep_asking():
        while not done.wait(0.02):
            seen.add(answer())

    seen, done = {answer()}, Event()
    with ThreadPoolExecutor() as pool:
        asking = [pool.submit(keep_asking) for _ in range(2)]
        try:
            site.project.sync()
        finally:
            done.set()
    return {*seen, answer(), *filter(None, (future.result() for future in asking))}


def test_a_search_whose_caller_left_while_it_waited_is_not_run(project, monkeypatch):
    project.configure(more="[server]\nconcurrent_searches = 1\n")
    begun, finish, asked = Event(), Event(), []

    def slow_search(base, query, **options):
        asked.append(query)
        begun.set()
        return finish.wait()

    with serving(project) as site, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(KnowledgeBase, "search", slow_search)
        try:
            pool.submit(site.search, "first")
            assert begun.wait(120)
            with pytest.raises(httpx.ReadTimeout):
                site.request("POST", f"{MAIN}/search", json={"query": "impatient"}, timeout=httpx.Timeout(60, read=0.2))
            site.get("/health")  # by its answer, the server has seen the connection close
        finally:
            finish.set()
        site.search("last")
    assert asked == ["first", "last"]


def test_only_an_operator_learns_what_is_broken(synced):
    search = '[collections.main.search]\nsynonyms = "synonyms.txt"\n'
    synced.configure(more=f'{search}[server]\nallowed_hosts = ["127.0.0.1", "kp.example.com"]\n{KEYS}')
    (synced.root / "synonyms.txt").touch()
    with serving(synced) as site:
        path = f"{MAIN}/citations/{site.hits('receipts', 'staff')[0]['citation']['id']}"
        shutil.rmtree(synced.root / ".knowledge/blobs")
        assert said(site.get(path, "staff")) == (503, {"detail": "The collection cannot answer now. The log says why."})
        assert ".knowledge/blobs" in site.get(path, "ops").text
        (synced.root / "synonyms.txt").write_text("merger =>")
        assert said(site.search("receipts", "staff")) == said(site.get(path, "staff"))
        assert "synonyms.txt" in site.search("receipts", "ops").text
        hosts = ("KP.example.com:443", "other.example.com")
        assert [site.get("/v1/me", "staff", headers={"Host": host}).status_code for host in hosts] == [200, 421]


def test_events_need_their_own_permission(site, issuer, caplog):
    def send(who, source="docs"):
        return said(site.request("POST", f"/v1/sources/{source}/events", who, json=EVENT))

    assert {send(who)[0] for who in ("hr", "ops", issuer.token())} == {403}
    assert send("cms", "theirs") == send("cms", "none") == send(issuer.token(org="rival", realm={"roles": "publisher"}))
    assert send("cms", "theirs")[0] == 404
    assert send(issuer.token(realm={"roles": "publisher"}))[0] == 503  # the sender is not at fault, and should retry
    assert "takes no events" in caplog.text
    assert site.request("POST", "/v1/sources/docs/events", "cms", content=iter([b" " * 3001])).status_code == 413


def test_events_that_are_accepted_become_searchable_and_a_bad_batch_leaves_nothing(project):
    project.configure(uri="inbox:docs", more=KEYS + 'cms = { env = "KEY_cms", events = ["docs"] }')
    good = {**EVENT, "data": {"text": "# News\n\nThe canteen opens at seven."}}
    with serving(project) as site:

        def send(**body):
            return said(site.request("POST", "/v1/sources/docs/events", "cms", **body))

        assert "Event 2 is malformed" in send(json=[good, {**good, "sequence": "soon"}])[1]["detail"]
        assert {send(content=body)[0] for body in (b"", b"7", b"\xff\xfe{", b'{"id": 1, "id": 2}')} == {400}
        assert not list(project.docs.iterdir())
        assert send(json=good) == (202, {"accepted": 1})
        project.sync()
        assert site.paths("canteen", "staff") == {"news.md"}


def test_the_command_without_authentication_serves_this_machine_what_everyone_may_read(project):
    project.configure(source=HR_RULE)
    project.write("travel.md", TRAVEL)
    project.write("hr/salary.md", SALARY)
    project.sync()
    assert "loopback only" in project.kp("serve", "--host", "0.0.0.0", status=2).stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([KP, "serve", "--port", "0"], cwd=project.root, **pipes)
    try:
        with httpx.Client(base_url=process.stdout.readline().split()[-1], timeout=120, trust_env=False) as client:
            site, port = Site(project, client), client.base_url.port
            assert site.paths("receipts zirconium") == site.paths("receipts zirconium", "hr") == {"travel.md"}
            assert site.search("zirconium", None, {"as": "group:hr"}).status_code == 403
            assert site.get(f"{MAIN}/status").status_code == 403
            assert site.request("POST", "/v1/sources/docs/events", json=EVENT).status_code == 403
            measured = site.get("/metrics").text
            assert metric(measured, "kp_backlog") == 0
            assert "kp_documents{" not in measured
            for host in ("localhost", f"localhost:{port}", f"[::1]:{port}"):
                assert site.get("/", headers={"Host": host}).status_code == 200
            for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", "a@localhost"):
                assert site.get("/v1/me", headers={"Host": host}).status_code == 421
            assert "Try --host or --port" in project.kp("serve", "--port", str(port), status=2).stderr
    finally:
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, errors) == (0, "")
