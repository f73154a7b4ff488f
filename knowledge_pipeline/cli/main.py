"""The entry point. Each command imports what it needs when it runs, so that `kp` starts quickly."""

import atexit
import gc
import io
import os
import sys

from knowledge_pipeline.model.errors import PipelineError

_INTERRUPTED = 130  # what typer makes of Ctrl-C


def main() -> None:
    # Imports make a great many objects that live to the end. Looking through them for garbage is wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from knowledge_pipeline.cli.app import app
    from knowledge_pipeline.cli.terminal import print_json, printable

    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal or a Windows pipe may lack Korean
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kp")
    except BrokenPipeError:  # as in `kp search ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (PipelineError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": printable(str(error))})
        sys.exit(error.exit_status if isinstance(error, PipelineError) else 1)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            _end_workers()
        raise


def _end_workers() -> None:
    """Python would wait at exit for one that is still loading its libraries."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.kill()
