"""Explain, diff, replay and verify."""

import shutil
from copy import replace

import pytest

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import NotFound, UsageError
from knowledge_pipeline.model.rows import Batch
from knowledge_pipeline.operations.diff.generations import diff_generations
from knowledge_pipeline.operations.diff.versions import diff_versions
from knowledge_pipeline.operations.explain import explain
from knowledge_pipeline.operations.replay import replay
from knowledge_pipeline.operations.verify import verify
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.stages.index.stage import INDEX
from knowledge_pipeline.store.catalog import blob_key
from tests.project import HR_RULE, SALARY, TRAVEL, build_and_judge, ingest


def item(project, subject):
    (found,) = explain(project.run(), ["main"], subject).items
    return found


def failures(project):
    checks = verify(project.run(), ["main"]).checks
    return {check.name: {problem.subject for problem in check.problems} for check in checks if check.problems}


def test_explain_follows_a_file_through_its_states(synced):
    synced.write("new.md", SALARY)
    states = [item(synced, "new.md").state]
    for step in (
        lambda: capture(synced.run(), "docs"),
        lambda: ingest(synced.run()),
        lambda: INDEX.run(synced.run(), "main"),
        lambda: build_and_judge(synced.run()),
        synced.sync,
        lambda: (synced.remove("new.md"), ingest(synced.run())),
        synced.sync,
    ):
        step()
        states.append(item(synced, "new.md").state)
    expected = "DISCOVERED RAW_ACCEPTED CHUNKED INDEX_CANDIDATE VALIDATED ACTIVE DELETION_PENDING RETIRED"
    assert states == expected.split()


def test_explain_traces_any_id_to_its_bytes_and_run(synced):
    (old,) = [row for row in synced.rows() if row.path == "travel.md"]
    synced.move("travel.md", "trips.md")
    synced.sync()
    synced.write("trips.md", TRAVEL.replace("thirty", "forty"))
    synced.sidecar("trips.md", allow=["group:hr"], revision="B")
    synced.write("photo.xyz", "x")
    synced.write("broken.md", SALARY)
    synced.write("broken.md.metadata.json", "{")
    synced.sync(id="the-edit")

    found = item(synced, "travel.md")
    assert [at.path for at in found.locators] == ["travel.md", "trips.md"]
    assert [(v.state, v.parent_version_id) for v in found.versions] == [
        ("SUPERSEDED", None),
        ("ACTIVE", old.document_version_id),
    ]
    assert (found.revisions.business, found.revisions.access, found.lineage.run_id) == ("B", 2, "the-edit")
    assert item(synced, str(synced.docs / "trips.md")) == item(synced, old.document_id) == found
    digest = ids.bytes_digest(TRAVEL.encode())
    for subject in (old.chunk_id, f"{old.representation_id}.{old.chunk_id}", old.document_version_id, digest):
        lineage = item(synced, subject).lineage
        assert (lineage.raw_digest, lineage.chunks[0].chunk_id) == (digest, old.chunk_id)
    assert (item(synced, "photo.xyz").state, item(synced, "broken.md").state) == ("EXCLUDED", "QUARANTINED")
    assert explain(synced.run(), ["main"], "g1").generations[0].summary.state == "superseded"
    with pytest.raises(UsageError, match=r"Did you mean trips\.md"):
        item(synced, "trisp.md")


def test_diff_of_generations_and_of_versions(synced):
    synced.configure(more=HR_RULE)
    synced.write("hr/salary.md", SALARY)
    synced.sync()
    synced.configure(more=f"{HR_RULE}[chunking]\nmax_tokens = 64")
    synced.write("hr/salary.md", SALARY.replace("zirconium", "niobium"))
    synced.move("travel.md", "trips.md")
    synced.sync()

    found = diff_generations(synced.run(), "main", [])
    assert {d.path: d.changes for d in found.documents} == {"hr/salary.md": ["content"], "trips.md": ["renamed"]}
    assert {setting.name for setting in found.contracts} == {"chunker", "max_tokens"} and found.unchanged == 1
    assert diff_generations(synced.run(), "main", ["g3", "g1"]).documents[0].changes == ["removed"]

    def versions(*names, principals=("group:hr",)):
        return diff_versions(synced.run(), "main", "hr/salary.md", list(names), principals)

    last = versions()
    assert [(c.change, c.text.split()[-1]) for c in last.changes] == [("removed", "zirconium."), ("added", "niobium.")]
    backwards = versions(last.after.document_version_id[:10], last.before.document_version_id)
    assert backwards.changes[0].text.endswith("niobium.")
    with pytest.raises(UsageError, match="there are: ver_"):
        versions("9")
    with pytest.raises(NotFound):
        versions(principals=())
    synced.remove("hr/salary.md")
    ingest(synced.run())
    with pytest.raises(NotFound):
        versions()


def test_verify_and_replay_name_what_is_damaged(synced):
    assert failures(synced) == {}
    run = synced.run()
    engine = run.engine("main")
    index = engine.open("g000001")
    altered = [
        Batch([replace(row, text="other") if row.path == "travel.md" else row for row in rows], vectors.copy())
        for rows, vectors in index.read()
    ]
    engine.build(index.meta, altered)
    run.store.objects.delete(blob_key("default", ids.bytes_digest(TRAVEL.encode())))
    assert failures(synced) == {"blobs": {"travel.md"}, "index": {"travel.md"}}
    assert {found.subject for found in replay(run, "main", "g1").differences} == {"travel.md"}

    synced.sync(full=True)
    assert failures(synced) == {}
    shutil.rmtree(synced.root / ".knowledge/tables/chunks/tenant=default")
    assert {"tables", "chunks", "manifest", "index"} <= failures(synced).keys()


def test_the_commands(synced):
    synced.write("travel.md", TRAVEL.replace("thirty", "forty"))
    synced.sync()
    assert "+ Receipts are repaid within forty days." in synced.kp("diff", "travel.md").stdout
    assert synced.kp_json("rollback")["content_of"] == "g000001"
    assert "rollback to g000001" in synced.kp("generations").stdout
    assert "content    travel.md" in synced.kp("diff").stdout
    assert "raw digest" in synced.kp("explain", "docs/travel.md").stdout
    assert synced.kp_json("replay", "3")["same"]
    assert synced.kp_json("verify")["ok"]
    assert "kp generations" in synced.kp("replay", "g9", status=2).stderr
