"""Steady reading asks the store less, and never sees an effect without its cause."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.decisions import Alert
from knowledge_pipeline.model.records import Mark
from tests.project import TRAVEL


def mark(store):
    store.marks["default"].append([Mark(stage="test", partition="docs", contract="", at=utc_now())])


def alert(store):
    store.alerts["main"].append([Alert(condition="test", firing=True, message="", at=utc_now())])


@pytest.fixture
def stores(project):
    ours, theirs = project.run().store, project.run().store
    mark(theirs), alert(theirs)
    ours.marks.open(), ours.alerts.open()
    return ours, theirs


def test_a_table_is_asked_once_and_by_other_threads_and_later_work_again(stores):
    ours, theirs = stores
    count = ours.marks["default"].count
    with ours.steady():
        assert count() == 1
        with patch.object(ours.objects, "exists", side_effect=AssertionError):
            assert count() == 1
        mark(theirs)
        with ThreadPoolExecutor(1) as other:
            assert other.submit(count).result() == 2
        assert count() == 2
    mark(theirs)
    with ours.steady():
        assert count() == 3
    mark(theirs)
    assert count() == 4


def test_news_of_one_table_brings_that_of_the_others(stores):
    ours, theirs = stores
    with ours.steady():
        assert ours.marks["default"].count() == 1
        mark(theirs), alert(theirs)
        assert (ours.alerts["main"].count(), ours.marks["default"].count()) == (2, 2)


def test_what_was_committed_before_our_own_commit_is_seen_after_it(stores):
    ours, theirs = stores
    with ours.steady():
        assert ours.marks["default"].count() == 1
        mark(theirs)
        alert(ours)
        assert ours.marks["default"].count() == 2


def test_a_pointer_that_has_moved_names_a_known_generation(synced):
    run = synced.run()
    before = run.active("main")
    with run.store.steady():
        assert run.active("main") == before
        synced.write("more.md", f"{TRAVEL} Keep the receipts.")
        synced.sync()
        assert run.active("main").parent == before.generation
