"""One OpenSearch and one S3 server for a test run: started on first use, and shared by its workers."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

_FOLDER = "KP_TEST_RUN"


@contextmanager
def lifetime():
    """Entered by the run's first process. The servers stop when it ends, however it ends."""
    with tempfile.TemporaryDirectory(prefix="kp-tests-") as folder:
        os.environ[_FOLDER] = folder
        try:
            with FileLock(f"{folder}/run.lock"):
                yield
        finally:
            for running in Path(folder).glob("*.running"):
                with FileLock(running):
                    pass


def address(name):
    """Of `opensearch` or `s3`."""
    if given := os.environ.get(f"KP_TEST_{name.upper()}"):
        return given
    folder = Path(os.environ[_FOLDER])
    known, log = folder / f"{name}.address", folder / f"{name}.log"
    with FileLock(folder / f"{name}.starting"):
        if not known.exists():
            with log.open("w") as errors:
                command = [sys.executable, "-m", "tools.services", "--for-tests", name, folder]
                keeper = subprocess.Popen(
                    command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, stderr=errors, text=True
                )
            with keeper.stdout:
                known.write_text(keeper.stdout.readline().strip())
    assert known.read_text(), log.read_text()
    return known.read_text()
