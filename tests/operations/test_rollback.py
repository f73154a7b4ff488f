"""Rollback, and replay of all that it leads to."""

import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.operations.explain import explain
from knowledge_pipeline.operations.generations import list_generations
from knowledge_pipeline.operations.purge import purge, purgeable
from knowledge_pipeline.operations.replay import replay
from knowledge_pipeline.operations.rollback import rollback
from knowledge_pipeline.operations.verify import verify
from tests.project import HR_RULE, SALARY, TRAVEL


def roll_back(project, name=None):
    return rollback(project.run(), "main", name)


def edit(project, word):
    project.write("travel.md", TRAVEL.replace("thirty", word))
    return project.sync()


def assert_every_generation_replays(project):
    for listed in list_generations(project.run(), "main"):
        found = replay(project.run(), "main", listed.generation)
        assert (found.differences, found.chunks) == ([], listed.chunks), listed
        assert found.compared_with_engine == listed.in_engine


def test_a_rollback_holds_until_approved_and_a_second_goes_further_back(synced):
    with pytest.raises(UsageError, match="nothing to go back to"):
        roll_back(synced)
    edit(synced, "forty")
    edit(synced, "fifty")
    assert roll_back(synced)[0].generation == "g000002"
    assert synced.paths("forty") and not synced.paths("fifty")
    assert synced.sync().status["main"].needs_person
    assert not synced.paths("fifty")
    with pytest.raises(UsageError, match="never released"):
        roll_back(synced, synced.status().candidate)
    with pytest.raises(UsageError, match="already serves"):
        roll_back(synced, "g2")

    assert not next(g for g in list_generations(synced.run(), "main") if g.generation == "g000001").in_engine
    assert roll_back(synced)[0].generation == "g000001"
    assert synced.paths("thirty")

    synced.remove("manuals/alarms.md")  # restrictions pass the hold
    synced.sync()
    assert {row.path for row in synced.rows()} == {"travel.md"} and synced.paths("thirty")
    synced.approve()
    assert synced.sync().work == {"parsed": 0, "embedded": 0}
    assert synced.paths("fifty") and not synced.paths("thirty")
    assert_every_generation_replays(synced)


def test_a_changed_rule_and_a_deletion_survive_a_rollback(synced):
    synced.configure(more=HR_RULE)
    synced.write("hr/salary.md", SALARY)
    first = synced.sync().collections["main"].generation
    synced.configure(more=HR_RULE.replace("group:hr", "group:finance"))
    synced.remove("manuals/alarms.md")
    assert synced.sync().work["embedded"] == 0
    edit(synced, "forty")
    roll_back(synced, first)
    assert synced.paths("thirty") and not synced.paths("valve")
    assert synced.paths("zirconium", "group:finance") and not synced.paths("zirconium", "group:hr")
    assert {row.allow for row in synced.rows() if row.path == "hr/salary.md"} == {("group:finance",)}
    assert_every_generation_replays(synced)


def test_a_rollback_does_not_reopen_a_version_that_was_closed_before_it_was_cleaned(synced):
    synced.sidecar("travel.md", allow=["group:hr"])
    synced.sync()
    synced.sidecar("travel.md", allow=["everyone"])
    edit(synced, "forty")
    synced.approve()
    synced.sync()
    assert synced.paths("forty")
    roll_back(synced, "g1")
    assert not synced.paths("thirty") and synced.paths("thirty", "group:hr")


def test_a_rollback_crosses_a_change_of_chunker(synced):
    before = synced.rows()
    synced.configure(more="[chunking]\nmax_tokens = 64")
    synced.sync()
    assert synced.rows() != before
    _, active = roll_back(synced)
    assert synced.rows() == before
    assert replay(synced.run(), "main", active.generation).digest == replay(synced.run(), "main", "g1").digest


def test_a_purged_document_returns_through_neither_rollback_nor_replay(synced):
    edit(synced, "forty")
    run, purged = synced.run(), synced.document_id("manuals/alarms.md")
    purge(run, "main", purgeable(run, "main", purged))
    found = replay(synced.run(), "main", "g1")
    assert (found.same, found.purged, found.documents) == (True, [purged], 1)
    roll_back(synced)
    assert [row.path for row in synced.rows()] == ["travel.md"] and synced.paths("thirty")
    assert verify(synced.run(), ["main"]).ok
    assert explain(synced.run(), ["main"], purged).items[0].state == "RETIRED"
