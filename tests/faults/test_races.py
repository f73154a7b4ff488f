"""One process stands still in the middle of its work while another does its own."""

import signal
import time

import pytest

from knowledge_pipeline.operations.maintenance import maintain
from tests.faults.corpus import holders, problems, served
from tests.faults.forms import short_form_on
from tests.faults.processes import Kp, kp
from tools.daemon import daemon


def building(project, *command):
    """The command, stopped when it is in the middle of building a generation."""
    running = Kp(project, *command, stop_at="/_bulk" if "index" in project.top else "seal /")
    assert running.stopped()
    return running


def assert_nothing_is_stored_twice(project):
    for table in project.run().store.tables:
        for part in () if table.log else table.partitions():
            assert not part.scan().select(table.key).collect().is_duplicated().any(), table.name


@short_form_on("remote")
def test_a_second_sync_waits_for_the_first_and_takes_over_when_that_dies(either, corpus):
    first = building(either, "sync")
    waiting = [Kp(either, "sync"), Kp(either, "sync")]
    while not all("Waiting for another sync" in running.so_far() for running in waiting):
        time.sleep(0.05)
    first.signal(signal.SIGKILL)
    first.ends(-signal.SIGKILL)
    assert sorted("published" in running.ends(0) for running in waiting) == [False, True]
    assert served(either) == corpus.texts
    assert_nothing_is_stored_twice(either)


@short_form_on("local")
def test_a_rollback_a_revoke_and_a_compaction_during_a_build(either, corpus):
    kp(either, "sync")
    first, _ = dict(corpus.texts), corpus.edit()
    kp(either, "sync")
    revoked, _ = corpus.edit()
    build = building(either, "sync")
    kp(either, "rollback")
    kp(either, "revoke", revoked)
    files = len(either.run().store.chunks.files())
    maintain(either.run(), nightly=True)
    assert len(either.run().store.chunks.files()) < files
    del first[revoked], corpus.texts[revoked]
    build.go_on().ends(3)
    assert served(either) == first
    either.approve(kinds=["rollback"])
    kp(either, "sync")
    assert (served(either), problems(either)) == (corpus.texts, {})
    assert_nothing_is_stored_twice(either)


@pytest.mark.parametrize("command", ["rollback", "purge"])
def test_a_revoke_does_not_wait_for_a_rebuild(local, corpus, command):
    kp(local, "sync")
    wanted, (revoked, purged, _) = dict(corpus.texts), corpus.texts
    if command == "rollback":
        corpus.edit()
        kp(local, "sync")
        rebuild = building(local, "rollback")
    else:
        rebuild = Kp(
            local, "purge", purged, stop_at="seal /.knowledge/indexes/main/g000003"
        )  # the second only takes it out
        assert rebuild.stopped()
    kp(local, "revoke", revoked)
    assert revoked not in served(local)
    rebuild.go_on().ends(0)
    del wanted[revoked]
    if command == "purge":
        assert holders(local, wanted.pop(purged).split()[2]) == []
    assert (served(local), problems(local)) == (wanted, {})


def test_syncs_beside_the_daemon(local, corpus):
    """A sync joins a run of the daemon midway, and the daemon finishes a sync that was killed."""

    def is_served():
        return local.run().active("main") and served(local) == corpus.texts

    def is_captured():
        return local.run().store.snapshots["default", "docs"].head() > head

    local.configure(more="[automation]\nscan_interval_seconds = 1")
    head = 0
    with daemon(local.config) as running:
        running.wait_for(is_captured, "the daemon's first run", pause=0.05)
        kp(local, "sync")
        assert is_served()
        corpus.edit()
        held = Kp(local, "sync", stop_at="table embeddings")
        assert held.stopped()
        held.signal(signal.SIGKILL)
        held.ends(-signal.SIGKILL)
        running.wait_for(is_served, "the daemon to finish the killed sync's work")
    assert_nothing_is_stored_twice(local)
    assert problems(local) == {}
