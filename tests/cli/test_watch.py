import json
import signal
import subprocess

import psutil

from tests.project import HR_RULE, KP, SALARY


def test_watch_follows_files_and_settings_and_stops_cleanly(synced):
    # With an hour between listings, only the notice of a change can start a sync.
    synced.configure(more="[automation]\nscan_interval_seconds = 3600")
    command = [KP, "sync", "--watch", "--json"]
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
            assert "Traceback" not in kp.stderr.read()
            assert not [one for one in psutil.wait_procs(workers, 10)[1] if one.status() != psutil.STATUS_ZOMBIE]
        finally:
            kp.kill()
