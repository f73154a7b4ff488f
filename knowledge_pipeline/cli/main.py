"""The entry point. Each command imports what it needs when it runs, so that `kp` starts quickly."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

from knowledge_pipeline.cli.interrupts import INTERRUPTED, end_workers
from knowledge_pipeline.model.errors import as_pipeline_error


def main() -> None:
    # Imports make a great many objects that live to the end. Looking through them for garbage is wasted time.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy does little here, and its threads spin on every core
    statuses: list[int] = []
    atexit.register(_skip_teardown, statuses)  # the first to be registered runs last
    statuses.append(_run())
    sys.exit(statuses[0])


def _run() -> int:
    from knowledge_pipeline.cli.app import app
    from knowledge_pipeline.cli.terminal import print_json, printable

    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal or a Windows pipe may lack Korean
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kp")
    except BrokenPipeError:  # as in `kp search ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            end_workers()
        if isinstance(stop.code, str):
            raise
        return stop.code or 0
    except Exception as error:
        if not (failure := as_pipeline_error(error)):
            raise
        print(f"error: {printable(str(failure))}", file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": printable(str(failure))})
        return failure.exit_status
    return 0


def _skip_teardown(statuses: list[int]) -> None:
    """Freeing the model and the tokenizer object by object takes longer than a search."""
    for status in statuses:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)
