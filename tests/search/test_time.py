"""What is in force now, and what was in force then."""

from datetime import UTC, datetime, timedelta
from itertools import chain, permutations

import time_machine

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.operations.relate import relate
from knowledge_pipeline.operations.rollback import rollback
from tests.project import MODES, TRAVEL


def texts(project, query, *principals, **options):
    return [hit.text for hit in project.search(query, *principals, **options)]


def test_as_of_finds_what_was_in_force_then_under_todays_access(either_engine):
    project = either_engine
    project.write("keep.md", "Something else.")
    for revision, start, dose in (("7", "2025-01-01", "five"), ("8", "2026-01-01", "nine")):
        project.write(f"sop{revision}.md", f"The dose is {dose} litres.")
        project.sidecar(f"sop{revision}.md", id="SOP", revision=revision, valid_from=start)
    project.write("travel.md", TRAVEL)
    project.sync()
    between = utc_now()
    project.write("travel.md", TRAVEL.replace("thirty", "sixty"))
    project.sync()

    assert texts(project, "dose") == ["The dose is nine litres."]
    assert texts(project, "dose", as_of=datetime(2024, 6, 1, tzinfo=UTC)) == []
    for mode in MODES:
        assert texts(project, "dose", mode=mode, as_of=datetime(2025, 6, 1, tzinfo=UTC)) == ["The dose is five litres."]
    assert "thirty" in texts(project, "receipts", as_of=between)[0]
    assert "sixty" in texts(project, "receipts", as_of=utc_now())[0]

    project.sidecar("travel.md", allow=["group:finance"])
    project.remove("sop7.md")
    project.configure(more="[chunking]\nmax_tokens = 100")
    project.sync()
    assert texts(project, "receipts", as_of=between) == []
    assert "thirty" in texts(project, "receipts", "group:finance", as_of=between)[0]
    assert texts(project, "dose", as_of=datetime(2025, 6, 1, tzinfo=UTC)) == []


def test_a_future_version_takes_over_when_its_date_comes(synced):
    tomorrow = utc_now() + timedelta(days=1)
    synced.write("travel.md", TRAVEL.replace("thirty", "sixty"))
    synced.sidecar("travel.md", valid_from=tomorrow.isoformat())
    synced.sync()
    assert "thirty" in texts(synced, "receipts")[0]
    with time_machine.travel(tomorrow):
        assert synced.sync(now=tomorrow).work == {"parsed": 0, "embedded": 0}
        assert "sixty" in texts(synced, "receipts")[0]


def test_an_expired_document_leaves_while_releases_are_blocked(synced, monkeypatch):
    tomorrow = utc_now() + timedelta(days=1)
    synced.sidecar("travel.md", valid_to=tomorrow.isoformat())
    synced.block("scan.txt")
    assert synced.sync().status["main"].blocked
    assert synced.search("receipts")

    monkeypatch.setattr("knowledge_pipeline.search.knowledge_base.utc_now", lambda: tomorrow + timedelta(seconds=1))
    assert not synced.search("receipts")
    monkeypatch.setattr("knowledge_pipeline.operations.publish.utc_now", lambda: tomorrow)
    assert synced.sync(now=tomorrow).status["main"].blocked
    assert {row.path for row in synced.rows()} == {"manuals/alarms.md"}


def test_a_class_can_withdraw_a_stale_version_and_a_critical_one_blocks(synced):
    classes = "classes.safety = { critical = true, withdraw_stale_after_hours = 2 }"
    synced.configure(collection=classes, source='[[sources.docs.rules]]\nmatch = "manuals"\nclass = "safety"')
    synced.sync()
    synced.write("manuals/alarms.md", bytes(range(256)) * 8)
    status = synced.sync().status["main"]
    assert "critical" in status.blocked[0].reason
    assert status.verdicts[0].metrics["quarantined/safety"] == 1
    assert synced.search("valve")[0].stale_since

    synced.approve("manuals/**", kinds=["quarantine"])
    assert synced.sync().collections["main"].published
    synced.sync(now=utc_now() + timedelta(hours=3))
    assert {row.path for row in synced.rows()} == {"travel.md"}


def test_as_of_follows_edits_deletions_and_decisions(synced):
    base = synced.open()  # it remembers answers from one moment to the next

    def then(moment):
        return {hit.text.split()[3] for hit in base.search("dose", mode="keyword", as_of=moment).hits}

    def change(path, dose=None):
        synced.write(path, f"The dose is {dose} litres.") if dose else synced.remove(path)
        synced.sync()
        return utc_now()

    synced.sidecar("sop.md", valid_from="2025-01-01")
    first, edited = change("sop.md", "five"), change("sop.md", "six")
    assert (then(first), then(edited)) == ({"five"}, {"six"})

    added, deleted, restored = change("new.md", "nine"), change("new.md"), change("new.md", "nine")
    assert [then(moment) for moment in (added, deleted, restored)] == [{"six", "nine"}, {"six"}, {"six", "nine"}]

    relate(synced.run(), "main", "same", ["new.md", "sop.md"])
    synced.sync()
    moments = {first: "five", edited: "six", added: "nine", restored: "nine"}
    for moment in chain.from_iterable(permutations(moments, 2)):
        assert then(moment) == {moments[moment]}


def test_a_rollback_does_not_revive_a_document_that_ended_with_a_later_file(synced):
    for revision in (7, 8):
        synced.write(f"sop{revision}.md", f"The dose is {revision} litres.")
        synced.sidecar(f"sop{revision}.md", id="SOP", revision=revision)
        synced.sync()
    rollback(synced.run(), "main")
    assert synced.paths("dose") == {"sop7.md"}
    synced.sidecar("sop8.md", id="SOP", revision=8, status="archived")
    synced.sync()
    assert not synced.paths("dose")
