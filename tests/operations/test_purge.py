import os
from datetime import timedelta
from pathlib import Path

import pytest

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import ReleaseRefused
from knowledge_pipeline.operations import purge as purges
from knowledge_pipeline.operations.alerts import conditions
from knowledge_pipeline.operations.decisions import approve
from knowledge_pipeline.operations.legal_holds import legal_hold
from knowledge_pipeline.operations.maintenance import maintain
from knowledge_pipeline.operations.rollback import rollback
from knowledge_pipeline.search.history import History
from tests.faults import corpus
from tests.project import MODES, TRAVEL, changes

MARKER = "praseodymium"
SECRET = f"# About {MARKER}\n\nThe {MARKER} formula is kept in the safe.\n"


def purge(project, name):
    purges.purge(project.run(), "main", purges.purgeable(project.run(), "main", name))


def holders(project):
    return corpus.holders(project, MARKER)


def test_after_a_purge_the_marker_is_nowhere(either_engine):
    project = either_engine
    project.write("travel.md", TRAVEL)
    project.write("secret.md", SECRET)
    project.sidecar("secret.md", title=MARKER)
    project.sync()
    project.write("secret.md", SECRET + f"\n## More\n\nMore on {MARKER}.\n")
    project.sync()
    maintain(project.run(), nightly=True)  # compaction leaves replaced files behind
    History(project.run().store, "main").view(utc_now(), frozenset(["everyone"]))
    before = " ".join(holders(project))
    assert all(place in before for place in ("blobs", "chunks", "canonical", "document_versions", "entries", "history"))

    purge(project, "secret.md")
    assert holders(project) == []
    run = project.run()
    assert run.engine("main").generations() == [run.engine("main").active()]
    assert sum(part.count() for part in run.store.embeddings.partitions()) == 1

    project.remove("secret.md.metadata.json")
    project.move("secret.md", "moved.md")
    assert changes(project.sync(full=True)) == {"excluded": 1}
    rollback(project.run(), "main", "g000001")
    assert holders(project) == []
    assert all(project.paths(f"{MARKER} receipts", mode=mode) == {"travel.md"} for mode in MODES)


def test_a_purged_file_that_stays_at_its_source_leaves_no_trace_in_later_scans(synced):
    synced.write("secret.md", SECRET)
    synced.sidecar("secret.md", title=MARKER)
    synced.sync()
    synced.kp("purge", "secret.md")
    assert changes(synced.sync()) == {"excluded": 1}
    assert holders(synced) == []
    synced.kp("purge", "secret.md", "--lift")
    synced.sync()
    assert synced.paths(MARKER) == {"secret.md"}


def test_what_another_document_uses_stays_until_that_is_purged_too(synced):
    synced.write("secret.md", SECRET)
    synced.write("copy.md", SECRET)
    synced.sync()
    assert synced.kp_json("purge", "copy.md")["copies"] == ["docs:secret.md"]
    assert synced.sync(full=True).work == {"parsed": 0, "embedded": 0}
    (hit,) = synced.search(MARKER)
    assert (hit.path, synced.open().cite(hit.citation).text) == ("secret.md", hit.text)
    purge(synced, "secret.md")
    assert holders(synced) == []


def test_the_cause_of_a_quarantine_may_quote_the_file_and_is_purged_too(synced):
    synced.write("secret.md", SECRET)
    synced.sidecar("secret.md", **{MARKER: 1})
    synced.through_dagster = True
    assert MARKER in synced.sync().status["main"].quarantined[0].reason
    later = synced.run(now=utc_now() + timedelta(minutes=30))
    purges.purge(later, "main", purges.purgeable(later, "main", "secret.md"))
    assert holders(synced) == []
    history = [file for file in Path(os.environ["DAGSTER_HOME"]).rglob("*") if file.is_file()]
    assert history
    assert not any(MARKER.encode() in file.read_bytes() for file in history)
    assert conditions(later, "main", synced.status()) == {}


def test_retention_purges_old_tombstones_but_not_under_legal_hold(synced):
    synced.write("secret.md", SECRET)
    synced.sync()
    document_id = synced.document_id("secret.md")
    legal_hold(synced.run(), "main", "secret.md")
    with pytest.raises(ReleaseRefused, match="legal hold"):
        purge(synced, "secret.md")
    synced.remove("secret.md")
    synced.sync()
    maintain(synced.run(now=utc_now() + timedelta(days=31)), nightly=True)
    assert holders(synced)

    legal_hold(synced.run(), "main", "secret.md", lift=True)
    maintain(synced.run(now=utc_now() + timedelta(days=29)), nightly=True)
    assert holders(synced)
    maintain(synced.run(now=utc_now() + timedelta(days=31)), nightly=True)
    assert holders(synced)  # nothing has run for a month, so the clock may have jumped
    approve(later := synced.run(now=utc_now() + timedelta(days=31)), "main", (), ["retention"], "")
    maintain(later, nightly=True)
    assert holders(synced) == []

    synced.write("secret.md", SECRET)
    assert changes(synced.sync()) == {"added": 1}
    assert synced.search(MARKER)[0].document_id == document_id
