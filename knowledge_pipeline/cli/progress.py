"""Shows long work on standard error: a bar on a terminal, else a line now and then."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from knowledge_pipeline.workers.run import Advance

_QUIET_SECONDS = 1.0  # work that ends sooner shows nothing
_LINE_SECONDS = 15.0


@contextmanager
def show_progress(label: str, total: int | None) -> Iterator[Advance]:
    done, finished, started = 0, threading.Event(), time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done
        done += steps

    def lines() -> None:
        while True:
            print(f"{label}: {done:,} of {total:,}" if total else f"{label}...", file=sys.stderr, flush=True)
            if not total or finished.wait(_LINE_SECONDS):  # with nothing to count, another line would say nothing new
                return

    def bar() -> None:
        from rich import progress
        from rich.console import Console

        counted = (
            (progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            if total
            else (progress.TimeElapsedColumn(),)
        )
        columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn(), *counted)
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, speed_estimate_period=600
        ) as shown:
            task = shown.add_task(label, total=total)
            shown.tasks[0].start_time = started
            while not finished.wait(0.2):
                shown.update(task, completed=done)

    def watch() -> None:
        if not finished.wait(_QUIET_SECONDS):
            (bar if sys.stderr.isatty() else lines)()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield advance
    finally:
        finished.set()
        watcher.join()
