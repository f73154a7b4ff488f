"""Runs a function over many inputs in worker processes that can be killed."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

K = TypeVar("K")
T = TypeVar("T")

SPAWN = multiprocessing.get_context("spawn")  # forking after deltalake has run panics
_TASKS_A_WORKER = 2000  # parsers leak, so workers are replaced


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def follow_parent() -> None:
    """Makes a worker end with its parent, however that ends, and leave Ctrl-C to it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def map_isolated(
    function: Callable[..., T], tasks: Iterable[tuple[K, tuple[Any, ...]]], count: int, timeout: float
) -> Iterator[tuple[K, "Future[T]"]]:
    """Yields each task's key with its finished future. A hang or a crash fails that one future."""
    import pebble

    pebble.CONSTS.sleep_unit = 0.02  # its default makes a one-document run wait for most of its time
    workers = min(cores(), count)
    pool = pebble.ProcessPool(workers, _TASKS_A_WORKER, initializer=follow_parent, context=SPAWN)
    running: dict[Future[T], K] = {}

    def finished() -> Iterator[tuple[K, "Future[T]"]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future

    try:
        for key, arguments in tasks:
            running[pool.schedule(function, list(arguments), timeout=timeout)] = key
            if len(running) >= 3 * workers:
                yield from finished()
        while running:
            yield from finished()
    finally:
        pool.stop()  # type: ignore[no-untyped-call]
        pool.join()
