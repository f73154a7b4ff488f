"""Runs a command so that all of its processes end, quickly and quietly, when ours does.

`dagster dev` cannot be left to itself. Its processes can miss a Ctrl-C, while they start or once they have loaded
polars. It then waits up to a minute for each, and its code servers outlive it until they miss a heartbeat.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence

_GRACE_SECONDS = 5  # for a run to record that it was interrupted


def run_kept(command: Sequence[str], environment: Mapping[str, str]) -> None:
    """Returns if the command ends by itself, and raises `KeyboardInterrupt` on Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The keeper acts when its input closes, which also happens if this process is killed.
    kept = [sys.executable, "-P", "-m", __name__, *command]
    keeper = subprocess.Popen(kept, env=environment, stdin=subprocess.PIPE, start_new_session=True)
    try:
        while keeper.poll() is None:  # once polars has put in its own handler, Ctrl-C does not end a blocking wait
            time.sleep(0.1)
    finally:
        keeper.communicate()


def _keep(command: Sequence[str]) -> None:
    """As the leader of a process group that holds all that the command starts."""
    signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would be inherited
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    stop, quiet = threading.Event(), threading.Event()

    def relay() -> None:
        for line in process.stdout or ():
            if not quiet.is_set():  # an interrupted process prints a traceback
                os.write(1, line)

    def let_go() -> None:
        os.read(0, 1)
        quiet.set()

    def then_stop(work: Callable[[], object]) -> None:
        try:
            work()
        finally:
            stop.set()

    threads = [threading.Thread(target=then_stop, args=[work], daemon=True) for work in (relay, let_go, process.wait)]
    for thread in threads:
        thread.start()
    stop.wait()
    os.killpg(0, signal.SIGINT)
    threads[0].join(_GRACE_SECONDS)  # the output closes when the last process has ended
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _keep(sys.argv[1:])
