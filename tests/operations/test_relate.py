import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.operations.relate import relate
from knowledge_pipeline.operations.revoke import revoke

NEW_POLICY = "# Expenses\n\nCosts are settled through the card; keep no paper.\n"


def paths(project):
    project.sync()
    return {row.path for row in project.rows()} - {"manuals/alarms.md"}


def test_a_superseded_document_leaves_once_its_successor_is_in_force(synced):
    synced.write("expenses.md", NEW_POLICY)
    synced.sidecar("expenses.md", status="draft")
    synced.sync()
    synced.kp("relate", "supersedes", "expenses.md", "travel.md")
    assert paths(synced) == {"travel.md"}
    synced.sidecar("expenses.md", status="approved")
    synced.move("travel.md", "archive.md")
    assert paths(synced) == {"expenses.md"}
    with pytest.raises(UsageError, match="itself"):
        relate(synced.run(), "main", "supersedes", ["expenses.md", "expenses.md"])
    relate(synced.run(), "main", "supersedes", ["expenses.md", "archive.md"], undo=True)
    assert paths(synced) == {"expenses.md", "archive.md"}


def test_suppressing_is_undone(synced):
    relate(synced.run(), "main", "suppress", ["travel.md"])
    assert not synced.search("receipts")
    assert paths(synced) == set()
    relate(synced.run(), "main", "suppress", ["travel.md"], undo=True)
    assert paths(synced) == {"travel.md"}


def test_a_missed_rename_takes_the_old_id_and_its_decisions(synced):
    old_id = synced.document_id("travel.md")
    revoke(synced.run(), "main", "travel.md", "user:kim")
    synced.remove("travel.md")
    synced.write("expenses.md", NEW_POLICY)
    synced.sync()
    own_id = synced.document_id("expenses.md")
    assert own_id != old_id

    relate(synced.run(), "main", "same", ["expenses.md", "travel.md"])
    assert synced.sync().work == {"parsed": 0, "embedded": 0}
    assert synced.document_id("expenses.md") == old_id
    assert not synced.search("card", "user:kim")
    relate(synced.run(), "main", "same", ["expenses.md", "travel.md"], undo=True)
    synced.sync()
    assert synced.document_id("expenses.md") == own_id
