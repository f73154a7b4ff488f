import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.operations.duplicates import groups, relations_of
from knowledge_pipeline.operations.legal_holds import legal_hold
from knowledge_pipeline.operations.relate import relate
from knowledge_pipeline.operations.revoke import revoke
from tests.project import HR_RULE
from tests.registered import Registered, prose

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


def test_a_split_and_a_merge_are_recorded_and_take_nothing_out(synced):
    synced.write("expenses.md", NEW_POLICY)
    synced.sync()
    for relation in ("split", "merge"):
        rows = relate(synced.run(), "main", relation, ["travel.md", "expenses.md", "manuals/alarms.md"])
        links = relations_of(synced.run(), "main", rows[0].document_id)
        assert [(link.by_person, link.kind) for link in links] == [(True, relation)] * 2
    assert paths(synced) == {"travel.md", "expenses.md"}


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


@pytest.fixture
def files(tmp_path):
    project = Registered(tmp_path / "project")
    project.configure(source="version_pattern = '(?P<id>.+)_Rev(?P<revision>\\w+)\\.'\n" + HR_RULE)
    for name in ("a", "b", "c", "SOP_Rev7", "SOP_Rev8"):
        project.write(f"{name}.md", prose(name))
    project.identify()
    return project


def decide(project, relation, *names, **options):
    relate(project.run(), "main", relation, [f"{name}.md" for name in names], **options)
    project.identify()
    return {path.removesuffix(".md") for path in project.served()}


def test_superseding_covers_earlier_versions_and_chains_and_needs_a_successor_that_came(files):
    assert decide(files, "supersedes", "SOP_Rev7", "SOP_Rev8") == {"a", "b", "c", "SOP_Rev7"}
    decide(files, "supersedes", "SOP_Rev7", "SOP_Rev8", undo=True)
    files.sidecar("a.md", status="draft")
    assert decide(files, "supersedes", "a", "SOP_Rev8") == {"b", "c", "SOP_Rev8"}
    files.remove("a.md")
    files.identify()
    assert "SOP_Rev8.md" in files.served()
    assert decide(files, "supersedes", "b", "a") == {"b", "c"}


def test_a_broken_sidecar_brings_no_earlier_text_back(files):
    decide(files, "supersedes", "b", "a")
    for name in ("b", "SOP_Rev8"):
        files.write(f"{name}.md.metadata.json", '{"alow": []}')
    files.identify()
    assert set(files.served()) == {"c.md"}


def test_a_wrongly_inferred_rename_is_taken_back(files):
    files.move("a.md", "hr/a.md")
    files.identify()
    old = files.objects()["hr/a.md"]
    files.remove("hr/a.md")
    files.write("other.md", prose("a") + "One more line.")
    assert files.identify() == {"other.md": "renamed"}

    decide(files, "separate", "other", "hr/a")
    assert files.ids()["other.md"] != old.document_id
    assert "other.md" in files.readable("group:hr") - files.readable()
    assert not groups(files.run(), "main")

    files.write("hr/a.md", prose("a"))
    assert files.identify() == {"hr/a.md": "added"}
    files.move("hr/a.md", "hr/later.md")
    assert files.identify() == {"hr/later.md": "renamed"}
    assert files.objects()["hr/later.md"].version.document_version_id == old.version.document_version_id


def test_decisions_are_not_lost_when_a_file_joins_another_document(files):
    decide(files, "suppress", "a")
    assert decide(files, "same", "a", "b") == {"c", "SOP_Rev8"}
    assert decide(files, "suppress", "a", undo=True) == {"a", "c", "SOP_Rev8"}

    legal_hold(files.run(), "main", "c.md")
    with pytest.raises(UsageError, match="lose its legal hold"):
        decide(files, "same", "c", "a")
    legal_hold(files.run(), "main", "c.md", lift=True)
    assert decide(files, "same", "c", "a") == {"c", "SOP_Rev8"}
    with pytest.raises(UsageError, match="already superseded"):
        decide(files, "same", "b", "c")
    with pytest.raises(UsageError, match=r"c\.md was since declared"):
        decide(files, "same", "a", "b", undo=True)
    decide(files, "same", "c", "a", undo=True)
    assert decide(files, "same", "a", "b", undo=True) == {"a", "b", "c", "SOP_Rev8"}
