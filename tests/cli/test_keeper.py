import signal
import subprocess
import sys

import psutil
import pytest

from tests.install.user import alive

# It ignores Ctrl-C, as a process that is starting may, and its child has already left the family.
DEAF = "trap '' INT; (sleep 600 & echo $!); echo $$; sleep 600"
KEEP = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
import polars
from knowledge_pipeline.cli.keeper import run_kept
run_kept(["sh", "-c", sys.argv[1]], os.environ)
"""


def start(script):
    process = subprocess.Popen([sys.executable, "-c", KEEP, script], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return process, [psutil.Process(int(process.stdout.readline())) for _ in range(2)]


@pytest.mark.parametrize(("stop", "script"), [(signal.SIGINT, DEAF), (signal.SIGKILL, "echo $$; echo $$; sleep 600")])
def test_nothing_outlives_the_command_however_it_ends(stop, script):
    process, started = start(script)
    process.send_signal(stop)
    process.communicate(timeout=60)
    psutil.wait_procs(alive(started), 1)
    assert not alive(started)


def test_the_last_words_of_a_command_that_dies_are_shown():
    done = subprocess.run(
        [sys.executable, "-c", KEEP, "echo no such module >&2; exit 1"], capture_output=True, check=True
    )
    assert done.stdout == b"no such module\n"
