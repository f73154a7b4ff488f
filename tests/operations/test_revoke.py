import json
import threading
import unicodedata

import pytest

from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.operations.revoke import lift, revoke
from tests.project import MODES, SALARY, TRAVEL, changes


def test_a_revoke_binds_to_the_id_the_path_and_the_content(synced):
    reader = synced.open()
    assert reader.search("receipts", mode="keyword").hits
    assert revoke(synced.run(), "main", "travel.md", None).generation == "g000002"
    assert not reader.search("receipts", mode="keyword").hits

    (synced.docs / "travel.md").rename(synced.root / "outside.md")
    assert changes(synced.sync()) == {"deleted": 1}
    (synced.root / "outside.md").rename(synced.docs / "back.md")
    synced.write("copy.md", TRAVEL)
    synced.write("travel.md", "Quite another page about receipts.")
    synced.sync()
    assert {row.path for row in synced.rows()} == {"manuals/alarms.md"}

    assert lift(synced.run(), "main", "copy.md", None)
    synced.sync()
    assert {row.path for row in synced.rows()} == {"manuals/alarms.md", "back.md", "copy.md", "travel.md"}


def test_a_principal_is_revoked_on_a_document_or_everywhere(synced):
    synced.kp("revoke", "manuals", "--principal", "user:kim")
    assert synced.paths("valve receipts", "user:kim") == {"travel.md"}
    assert {row.deny for row in synced.rows() if row.path != "travel.md"} == {("user:kim",)}

    citation = synced.search("receipts")[0].citation
    reader = synced.open()
    revoke(synced.run(), "main", None, "user:lee")
    assert not any(reader.search("receipts", ["user:lee", "group:staff"], mode=mode).hits for mode in MODES)
    assert reader.cite(citation, ["user:kim"]).text
    lift(synced.run(), "main", None, "user:lee")
    assert reader.search("receipts", ["user:lee"]).hits
    revoke(synced.run(), "main", "travel.md", unicodedata.normalize("NFD", "user:김 "))
    assert not reader.search("receipts", ["user:김"], mode="keyword").hits
    with pytest.raises(UsageError, match="empty"):
        revoke(synced.run(), "main", "travel.md", "")
    assert "Did you mean travel.md" in synced.kp("revoke", "docs/travel.md", status=2).stderr


def test_a_revoke_goes_live_during_a_build_and_the_build_does_not_undo_it(project, monkeypatch):
    project.write("pay.md", SALARY)
    project.write("travel.md", TRAVEL)
    project.sync()
    project.write("new.md", "Hafnium is in stock.")
    judging, go_on, encode = threading.Event(), threading.Event(), LocalEncoder.encode_queries

    def slow(self, texts):  # the retrieval gate calls it, when the candidate is built and sealed
        judging.set()
        assert go_on.wait(120)
        return encode(self, texts)

    monkeypatch.setattr(LocalEncoder, "encode_queries", slow)
    build = threading.Thread(target=project.sync)
    build.start()
    assert judging.wait(120)
    revoke(project.run(), "main", "pay.md", None)
    during = {row.path for row in project.rows()}
    go_on.set()
    build.join()
    assert during == {"travel.md"}
    assert {row.path for row in project.rows()} == {"travel.md", "new.md"}


def test_a_revoke_reaches_a_document_that_a_release_is_just_bringing_in(synced, monkeypatch):
    synced.write("pay.md", SALARY)
    revoking = threading.Thread(target=lambda: revoke(synced.run(), "main", "pay.md", None))
    engine = type(synced.run().engine("main"))
    swap = engine.swap

    def late(*given):
        if threading.current_thread() is not revoking:
            revoking.start()
            revoking.join(1)
        return swap(*given)

    monkeypatch.setattr(engine, "swap", late)
    synced.sync()
    revoking.join()
    assert "pay.md" not in {row.path for row in synced.rows()}


def test_a_new_revision_and_a_withdrawn_contractor(either_engine):
    """Revision 8 of a manual is published, and two minutes later a contractor loses access."""
    project, engineers = either_engine, "group:process-engineering"
    gold = {"query": "E204 recovery order", "relevant": ["alarms.md"], "as": [engineers], "quote": "valve"}
    (project.root / "gold.jsonl").write_text(json.dumps(gold))
    project.configure(collection='gold = "gold.jsonl"', allow=[])
    project.write("alarms.md", "# E204\n\nReset first, then close the valve.\n")
    project.sidecar("alarms.md", revision="7", valid_from="2026-06-01", allow=[engineers, "group:contractors"])
    project.sync()
    (seventh,) = project.search("E204", "group:contractors")

    project.write("alarms.md", "# E204\n\n> Warning: the order has changed.\n\nClose the valve first, then reset.\n")
    project.sidecar("alarms.md", revision="8", allow=[engineers])
    summary = project.sync()
    assert set(summary.collections["main"].gates.values()) == {"passed"}
    assert not any(project.search("E204", "group:contractors", mode=mode) for mode in MODES)
    (eighth,) = project.search("E204", engineers)
    assert (eighth.revision, eighth.document_id, eighth.citation.label) == (
        "8",
        seventh.document_id,
        "alarms.md, lines 3-5",
    )
    reader = project.open()
    assert reader.cite(eighth.citation, [engineers]).text == eighth.text
    assert reader.cite(seventh.citation, [engineers]).text == "Reset first, then close the valve."
    store = project.run().store
    assert len(list(store.objects.keys("blobs"))) == 2
