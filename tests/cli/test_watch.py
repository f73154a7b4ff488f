import json
import re
import shutil
import signal
import subprocess
from contextlib import closing
from unittest.mock import Mock

import polars as pl
import psutil

from knowledge_pipeline.defs import watch
from tests.project import HR_RULE, KP, SALARY


def test_watch_follows_files_and_settings_and_stops_cleanly(synced):
    # With an hour between listings, only the notice of a change can start a sync.
    synced.configure(more="[automation]\nscan_interval_seconds = 3600")
    command = ["sh", "-c", 'trap "" INT; exec "$0" sync --watch --json', KP]  # as a script's background job starts
    with subprocess.Popen(command, cwd=synced.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as kp:

        def until(wanted):
            return next(outcome for outcome in map(json.loads, kp.stdout) if wanted(outcome))

        try:
            assert until(bool)["work"] == {"parsed": 0, "embedded": 0}
            synced.write("hr/salary.md", SALARY)
            assert until(lambda outcome: outcome["documents"]["added"])["collections"]["main"]["published"]
            assert synced.paths("zirconium") == {"hr/salary.md"}

            synced.config.write_text("[collections")
            assert "knowledge.toml" in until(lambda outcome: "error" in outcome)["error"]
            synced.configure(source=HR_RULE, more="[automation]\nscan_interval_seconds = 3600")
            until(lambda outcome: outcome.get("documents", {}).get("changed"))
            assert not synced.search("zirconium")

            workers = psutil.Process(kp.pid).children(recursive=True)
            kp.send_signal(signal.SIGINT)
            assert kp.wait(60) == 130
            assert not re.search("Traceback|Warning", kp.stderr.read())
            assert not [one for one in psutil.wait_procs(workers, 10)[1] if one.status() != psutil.STATUS_ZOMBIE]
        finally:
            kp.kill()


def test_a_folder_is_watched_again_when_it_returns(project):
    project.docs.rmdir()
    for change in (project.docs.mkdir, lambda: (project.docs.rmdir(), project.docs.mkdir())):
        with watch._noticing(project.run().settings) as (changed, replaced):
            change()
            assert changed.wait(30) and replaced.is_set()


def test_watch_outlives_an_unreadable_table_and_a_deleted_store(project, monkeypatch):
    project.configure(more="[automation]\nscan_interval_seconds = 1")
    run = project.run()
    run.store.create()
    sync = Mock(side_effect=[pl.exceptions.ComputeError("a file is gone"), "synced"])
    for name, stand_in in {"sync": sync, "expectations": Mock(), "warm_up_model": Mock()}.items():
        monkeypatch.setattr(watch, name, stand_in)
    with closing(watch.watch(run, None, release=True)) as outcomes:
        assert "kp verify" in str(next(outcomes))
        shutil.rmtree(project.root / ".knowledge")
        assert next(outcomes) == "synced"
    assert sync.call_args.args[0].store.id is None  # so that the sync makes it anew
