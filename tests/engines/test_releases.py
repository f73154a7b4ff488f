"""Whole releases, as readers see them."""

import json
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.operations.rollback import rollback
from knowledge_pipeline.search.guard import access_filter
from tests.engines.rows import batch, built, engine_of, row
from tests.project import ALARMS, HR_RULE, MODES, SALARY, TRAVEL, Project
from tools.servers import READER_KEY

ROOT = Path(__file__).parents[2]


def documented_search():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    exec(code, names := {})
    return names["search"]


@pytest.fixture
def served(cluster, prefix):
    """The paths that an application finds through the alias."""
    return lambda *query: {hit["path"] for hit in documented_search()(cluster, f"{prefix}-main", query[0], query[1:])}


@pytest.fixture
def released(on_opensearch):
    on_opensearch.write("alarms.md", ALARMS)
    on_opensearch.write("hr/salary.md", SALARY)
    on_opensearch.sync()
    return on_opensearch


def test_a_reader_sees_no_error_and_no_mixed_answer_through_20_releases(either_engine):
    """Most are rollbacks, which build, swap and retire as a sync does, at a fraction of its cost."""

    def release(edition):
        for name in ("pumps", "valves", "lamps"):
            either_engine.write(f"{name}.md", f"This is edition {edition} of the notes on {name}.")
        return either_engine.sync().collections["main"].active

    either_engine.configure(more="[releases]\nkeep = 2")
    first = release(0)
    command = [sys.executable, "-m", "tests.engines.reader", either_engine.config]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as reader:
        try:
            answers = map(json.loads, reader.stdout)
            assert next(answers) == [first, [0] * 3]
            names = [first]
            for edition in (1, 2):
                names.append(release(edition))
                assert next(answers) == [names[-1], [edition] * 3]
            for edition in [0, 1, 2] * 6:
                _, active = rollback(either_engine.run(), "main", names[edition])
                assert next(answers) == [active.generation, [edition] * 3]
            assert reader.poll() is None
        finally:
            reader.kill()
        assert list(answers) == []
    assert len(either_engine.run().engine("main").generations()) == 2


def test_the_documented_query_applies_the_same_filter_as_the_pipeline(on_opensearch, cluster):
    engine, search, now = engine_of(on_opensearch), documented_search(), utc_now()
    rows = [
        row("open", "valves", path="open", expires_at=now + timedelta(1)),
        row("expired", "valves", path="expired", expires_at=now - timedelta(1)),
        row("hr", "valves", path="hr", allow=("group:hr",), deny=("user:kim",)),
    ]
    index, vector, asked = built(engine, rows), batch(rows).vectors[0], []
    engine.swap(None, "g000001")

    def embed(text):
        asked.append(text)
        return vector.tolist()

    for principals, wanted in (([], {"open"}), (["group:hr"], {"open", "hr"}), (["group:hr", "user:kim"], {"open"})):
        assert {hit.row.path for hit in index.vector(vector, access_filter(held_by(principals), now), 9)} == wanted
        for by in (None, embed):
            assert {hit["path"] for hit in search(cluster, engine.alias, "valve", principals, by)} == wanted
    assert set(asked) == {"q: valve"}


def test_deleted_indexes_are_rebuilt_from_stored_vectors(released, cluster, prefix, served):
    before = released.rows()
    cluster.indices.delete(index=f"{prefix}*")
    assert released.sync().work == {"parsed": 0, "embedded": 0}
    assert (released.rows(), served("valve")) == (before, {"alarms.md"})


def test_no_publish_and_the_interval_hold_content_but_the_interval_holds_no_restriction(released, served):
    released.write("travel.md", TRAVEL)
    assert not released.sync(release=False).collections["main"].published
    released.configure(more="[releases]\nmin_interval_seconds = 3600")
    assert not released.sync().collections["main"].published
    assert served("receipts zirconium") == {"hr/salary.md"}
    released.configure(source=HR_RULE, more="[releases]\nmin_interval_seconds = 3600")
    released.sync()
    assert (served("receipts zirconium"), served("zirconium", "group:hr")) == (set(), {"hr/salary.md"})
    released.configure(source=HR_RULE)
    released.sync()
    assert served("receipts zirconium") == {"travel.md"}


def test_a_model_change_waits_for_approval(released, cluster, prefix):
    def prompt():
        (index,) = cluster.indices.get_mapping(index=f"{prefix}-main").values()
        return index["mappings"]["_meta"]["query_prompt"]

    released.configure(more='[encoder]\nquery_prompt = "query: "\ndocument_prompt = "passage: "')
    assert released.sync().work["embedded"] == 3
    assert ([finding.kind for finding in released.status().blocked], prompt()) == (["model"], "")
    released.approve(kinds=("model",))
    released.sync()
    assert prompt() == "query: "


def test_a_local_project_moves_to_s3_and_opensearch_with_no_work(tmp_path, opensearch, prefix, s3, bucket, monkeypatch):
    project = Project(tmp_path / "project")
    project.write("alarms.md", ALARMS)
    project.sync()
    store = project.root / ".knowledge"
    for file in (store / "store.json", *store.glob("tables/**/*"), *store.glob("blobs/**/*")):
        if file.is_file():
            s3.put_object(Bucket=bucket, Key=f"store/{file.relative_to(store)}", Body=file.read_bytes())
    project.top = {"store": f"s3://{bucket}/store", "index": opensearch, "opensearch.prefix": prefix}
    project.configure()
    assert project.sync().work == {"parsed": 0, "embedded": 0}
    project.write("travel.md", TRAVEL)
    project.sync()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    assert {project.search("receipts", mode=mode)[0].path for mode in MODES} == {"travel.md"}
    assert "AccessDenied" in project.kp("sync", status=1).stderr
