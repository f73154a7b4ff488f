"""Runs `kp` in real processes that start at once: they are forked from a server that has imported the libraries."""

import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from multiprocessing import forkserver
from multiprocessing.context import ForkServerProcess, SpawnProcess
from pathlib import Path
from unittest.mock import patch

from knowledge_pipeline.cli.main import main
from tests.faults import steps
from tests.project import PlainJobs

_LEAKED = "ignore:resource_tracker"  # it clears up after the killed, and would remark on that
_WAY_TO_THE_SERVER = ("_forkserver_address", "_forkserver_authkey")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.faults.preload"])


class Kp:
    """One command. It stands still before a durable write until it is told to go on.

    `stop_at` is the write's number, or words in it, or a set of names for the first write that has another.
    """

    def __init__(self, project, *arguments, stop_at=None, limits=None):
        self._output = tempfile.NamedTemporaryFile("r", prefix="kp-output-")  # noqa: SIM115 - closed by `wait`
        self._line, theirs = _CONTEXT.Pipe()
        with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2]), PYTHONWARNINGS=_LEAKED):
            forkserver.ensure_running()
        server = {name: getattr(forkserver._forkserver, name) for name in _WAY_TO_THE_SERVER}
        given = (project.root, arguments, dict(os.environ), server)
        more = (self._output.name, theirs, stop_at, limits or {}, project.through_dagster)
        self._process = _CONTEXT.Process(target=_run, args=given + more)
        self._process.start()
        theirs.close()

    def stopped(self):
        """Waits, and returns the write that it is about to make, or None if it has ended without coming so far."""
        try:
            return self._line.recv()
        except EOFError:
            return None

    def go_on(self):
        self._line.send(None)
        return self

    def so_far(self):
        return Path(self._output.name).read_text()

    def signal(self, number):
        os.kill(self._process.pid, number)

    def wait(self):
        """The exit status, negative for a signal. `output` then holds both streams."""
        self._process.join(300)
        self._process.kill()
        self.status = self._process.exitcode
        with self._output, self._line:
            self.output = self._output.read()
        assert self.status is not None and "Traceback" not in self.output, self.output
        return self.status

    def ends(self, *statuses):
        assert self.wait() in (statuses or (0,)), self.output
        return self.output


def kp(project, *arguments, status=0, **options):
    return Kp(project, *arguments, **options).ends(status)


def killed(project, *arguments, step, later=None):
    """SIGKILL before this write or, `later`, so many seconds after it began. Returns it, or None if the run won."""
    running = Kp(project, *arguments, stop_at=step)
    if write := running.stopped():
        if later is not None:
            running.go_on()
            time.sleep(later)
        running._process.kill()
    running.ends(0, 3, -signal.SIGKILL)
    return write if running.status < 0 else None


def _run(root, arguments, environment, server, output, line, stop_at, limits, through_dagster):
    os.chdir(root)
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    # Its workers come from the same server. Spawned ones would spend seconds on their imports.
    vars(forkserver._forkserver).update(server)
    forkserver._forkserver.ensure_running = lambda: None
    SpawnProcess._Popen = staticmethod(ForkServerProcess._Popen)
    for name, limit in limits.items():
        resource.setrlimit(name, (limit, limit))
    if not through_dagster:
        patch("knowledge_pipeline.defs.in_process.Jobs", PlainJobs).start()
    kinds = Counter()

    def before(write):
        nonlocal stop_at
        kind = re.sub(r"[0-9a-f-]{12,}(\.\w+$)?|/[0-9a-f]{2}/|\d+", "*", write)
        kinds[kind] += 1
        name = f"{kind} ({kinds[kind]})"
        by_words, as_new = (
            isinstance(stop_at, str) and stop_at in write,
            isinstance(stop_at, set) and name not in stop_at,
        )
        if stop_at == kinds.total() or by_words or as_new:
            stop_at = None
            line.send(name)
            line.recv()

    steps.watch(str(root), before)
    sys.argv = ["kp", *arguments]
    try:
        main()
    except SystemExit as stop:  # `multiprocessing` would end the process in its own way, which `kp` never meets
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(stop.code or 0)
