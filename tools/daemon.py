"""Runs `kp ui`, with its real daemon, for a test or a benchmark."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.servers import HOST, free_ports


class Daemon:
    def __init__(self, process: subprocess.Popen, log: Path, address: str) -> None:
        self._process, self._log, self.address = process, log, address

    def wait_for(self, condition: Callable[[], object], what: str, seconds: float = 300, pause: float = 0.5) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise TimeoutError(f"Gave up waiting for {what}. The daemon said:\n{self._log.read_text()[-4000:]}")
            time.sleep(pause)


@contextmanager
def daemon(config: Path) -> Iterator[Daemon]:
    """It uses the project's own Dagster home, and so the settings that a user gets."""
    (port,), log = free_ports(1), config.with_name("daemon.log")
    command = [str(Path(sys.executable).with_name("kp")), "ui", "--config", str(config), "--port", str(port)]
    environment = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=config.parent, env=environment, stdout=output, stderr=output)
    try:
        yield Daemon(process, log, f"http://{HOST}:{port}")
    finally:
        process.terminate()
        process.wait()
