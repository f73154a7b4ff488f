"""A parser that lets a test kill a node in the middle of a file."""

import os
import time
from pathlib import Path

from knowledge_pipeline.stages.parse.worker import parse_task


def parser(data, *arguments):
    if data == b"hang":
        time.sleep(600)
    if data == b"exit":
        os._exit(9)
    if data.startswith(b"Midway") and "KP_TEST_BUSY" in os.environ:
        busy = Path(os.environ["KP_TEST_BUSY"])
        if "KP_TEST_DOOMED" in os.environ:
            busy.touch()
            time.sleep(600)
        while not busy.exists():  # so that the other node gets a file too
            time.sleep(0.05)
    return parse_task(data, *arguments)
