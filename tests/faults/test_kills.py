"""SIGKILL at random moments of a sync, and before each durable write of a publish, a rollback and a purge."""

import random
import signal
import subprocess
import time

import pytest

from tests.faults.corpus import assert_readers_get_one_generation, holders, problems, served, whole_index
from tests.faults.forms import LONG, MOMENTS, short_form_on
from tests.faults.processes import killed, kp
from tests.project import KP, Project

pytestmark = pytest.mark.timeout(0) if LONG else []
_WRITES = 40  # about as many as a sync makes; a run that ends first does not count


def twin_of(project, endpoint):
    """It has the same folder, and is never disturbed."""
    twin = Project(project.root.with_name("twin"), **endpoint.settings)
    twin.configure(uri=project.docs)
    return twin


def test_a_sync_that_is_killed_at_a_random_moment_is_finished_by_the_next(either, endpoint, corpus):
    twin, before, kills = twin_of(either, endpoint), [], 0
    moments = random.Random("index" in either.top)
    while kills < (MOMENTS // 2 or (1 if "index" in either.top else 2)):
        kp(twin, "sync")
        after = whole_index(twin)
        assert {row.path: row.text for row, _ in after} == corpus.texts
        write = killed(either, "sync", step=moments.randint(1, _WRITES), later=moments.uniform(0, 0.05))
        kills += bool(write)
        print(f"kill {kills}: after the start of {write}" if write else "the sync ended first", flush=True)
        assert_readers_get_one_generation(either, before, after)
        kp(either, "sync")
        assert whole_index(either) == after
        before = after
        corpus.change()
    assert problems(either) == {}


def test_the_installed_command_is_killed_with_its_dagster_run_open(local, corpus):
    def kill_at(table):
        log = local.root / ".knowledge/tables" / table / "_delta_log"
        with subprocess.Popen([KP, "sync"], cwd=local.root, stderr=subprocess.DEVNULL) as process:
            while not (any(log.glob("*1.json")) or process.poll() is not None):
                time.sleep(0.01)
            process.kill()
        assert process.returncode == -signal.SIGKILL

    for table in ("canonical_documents", "embeddings", "index_generations") if LONG else ("index_generations",):
        kill_at(table)
    report = local.kp_json("sync")
    assert (report["documents"]["added"], report["work"]) == (3, {"parsed": 0, "embedded": 0})
    assert (served(local), problems(local)) == (corpus.texts, {})


class Steps:
    """In the long form, each run dies before the first write that no run has died before, until there is none.

    Counting would miss some, as a clone and a fresh build have different steps. The short form takes one step.
    """

    def __init__(self, project, one):
        self._project, self._one = project, one
        self._done, self._misses = set(), 0

    def remain(self):
        return self._misses < 2 if LONG else not self._done

    def kill(self, *command):
        write = killed(self._project, *command, step=self._done if LONG else self._one)
        assert write or LONG
        self._misses = 0 if write else self._misses + 1
        self._done.add(write)
        print(f"{command[0]}: killed before {write}" if write else f"{command[0]}: no new step", flush=True)


@short_form_on("remote")
def test_a_publish_is_killed_at_each_step(either, corpus):
    kp(either, "sync")
    steps = Steps(either, "/_aliases")
    while steps.remain():
        before = whole_index(either)
        corpus.edit()
        kp(either, "sync", "--no-publish")
        engine = either.run().engine("main")
        waiting = {row.text for rows, _ in engine.open(either.status().candidate).read() for row in rows}
        steps.kill("sync")
        assert {hit.text for hit in either.search("notes")} in (waiting, {row.text for row, _ in before})
        kp(either, "sync")
        assert (served(either), problems(either)) == (corpus.texts, {})


@short_form_on("local")
def test_a_rollback_is_killed_at_each_step(either, corpus):
    kp(either, "sync")
    steps = Steps(either, "table verdicts")
    while steps.remain():
        earlier = whole_index(either)
        corpus.edit()
        kp(either, "sync")
        latest = whole_index(either)
        steps.kill("rollback")
        left = whole_index(either)
        assert left in (earlier, latest)
        assert {hit.text for hit in either.search("notes")} == {row.text for row, _ in left}
        kp(either, "sync", status=3 if left == earlier else 0)
        assert (whole_index(either), problems(either)) == (left, {})
        if left == latest:
            kp(either, "rollback")
            assert whole_index(either) == earlier
        either.approve(kinds=["rollback"])
        if LONG:
            kp(either, "sync")


@short_form_on("local")
def test_a_purge_is_killed_at_each_step(either, corpus):
    steps = Steps(either, "vacuum table document_versions")
    while steps.remain():
        secret = corpus.add()
        marker = corpus.texts[secret].split()[2]
        either.sidecar(secret, title=marker)
        kp(either, "sync")
        whole = dict(corpus.texts)
        del corpus.texts[secret]
        decisions = either.run().store.decisions["main"].head()
        steps.kill("purge", secret)
        recorded = either.run().store.decisions["main"].head() > decisions
        assert {hit.path: hit.text for hit in either.search("notes")} == (corpus.texts if recorded else whole)
        assert served(either) in (whole, corpus.texts)
        kp(either, *(["sync"] if recorded else ["purge", secret]))
        assert (served(either), holders(either, marker), problems(either)) == (corpus.texts, [], {})
        assert len(either.run().engine("main").generations()) == 1
