"""Stores of other releases."""

import json
from zipfile import ZipFile

import pytest

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.operations.generations import list_generations
from knowledge_pipeline.operations.replay import replay
from knowledge_pipeline.operations.status import collection_status
from knowledge_pipeline.operations.verify import verify
from knowledge_pipeline.store.catalog import FORMAT_VERSION
from tests.faults.corpus import holders
from tests.faults.processes import kp
from tests.faults.write_store import STORES


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_store_of_each_format_opens_verifies_answers_and_syncs_with_no_work(project, encoder, version):
    with ZipFile(STORES / f"format-{version}.zip") as archive:
        archive.extractall(project.root)
    assert [name for place in ("/tmp/", "/home/", "/var/", "/Users/") for name in holders(project, place)] == []
    run, base = project.run(), KnowledgeBase.open(project.config)
    assert verify(run, ["handbook"]).ok
    generations = list_generations(run, "handbook")
    assert {listed.kind for listed in generations} == {"content", "restriction", "rollback"}
    assert replay(run, "handbook", "g1").same
    assert [found.path for found in collection_status(run, "handbook").quarantined] == ["policies/cut-off.pdf"]

    def answers():
        assert "twenty minutes" in base.search("how long must the coolant flow be steady?").hits[0].text
        paths = {hit.path for hit in base.search("salary 점검", ["group:hr"], 50).hits}
        assert "hr/salary-bands.md" in paths and paths.isdisjoint({"revoked.md", "deleted.md"})
        (then,) = base.search("steady", mode="keyword", as_of=generations[-1].published_at).hits
        assert "five minutes" in then.text

    answers()
    summary = project.sync()
    assert (summary.work, summary.documents["quarantined"]) == ({"parsed": 0, "embedded": 0}, 1)
    answers()


def test_every_command_refuses_a_newer_store_and_touches_nothing(local):
    (store := local.root / ".knowledge").mkdir()
    (store / "store.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    before = store.stat().st_mtime_ns, (store / "store.json").read_bytes()
    for command in (
        "sync",
        "sync --watch",
        "search a",
        "verify",
        "rollback",
        "revoke a",
        "purge a",
        "reembed",
        "retire",
        "serve",
        "ui",
    ):
        assert "Upgrade knowledge-pipeline" in kp(local, *command.split(), status=2)
    with pytest.raises(UsageError, match="Upgrade"):
        local.open()
    assert (store.stat().st_mtime_ns, (store / "store.json").read_bytes()) == before
