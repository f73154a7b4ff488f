"""Runs a function over many inputs in worker processes that can be killed."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from multiprocessing.context import SpawnContext
from multiprocessing.util import Finalize
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowledge_pipeline.model.machine import cores

if TYPE_CHECKING:
    from pebble import ProcessPool


SPAWN = multiprocessing.get_context("spawn")  # forking after deltalake has run panics
_TASKS_A_WORKER = 2000  # parsers leak, so workers are replaced
_kept: dict[int, ProcessPool] = {}  # by memory limit
_keeping = threading.Lock()


class _LockKeeper(SpawnContext):
    """pebble drops its locks before it stops its workers, and one that is still starting then prints a traceback."""

    def __init__(self) -> None:
        self._locks: list[Any] = []

    def RLock(self) -> Any:
        self._locks.append(super().RLock())
        return self._locks[-1]


def follow_parent() -> None:
    """Makes a worker end with its parent, however that ends, and leave Ctrl-C to it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def start_worker(memory_mb: int | None = None) -> None:
    # There is a worker a core already, and each thread of these libraries would reserve memory of its own.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_THREAD_LIMIT="1")
    follow_parent()
    if memory_mb and sys.platform == "linux":
        import resource

        # On top of what the worker has reserved by now, which depends on the program that started it.
        reserved = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        limit = reserved + memory_mb * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (limit if ceiling < 0 else min(limit, ceiling), ceiling))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must not leave a document's text on disk


def _pool(workers: int, memory_mb: int | None) -> ProcessPool:
    import pebble

    pebble.CONSTS.sleep_unit = 0.02  # its default makes a one-document run wait for most of its time
    return pebble.ProcessPool(workers, _TASKS_A_WORKER, start_worker, [memory_mb], _LockKeeper())


def _end(pool: ProcessPool) -> None:
    pool.stop()  # type: ignore[no-untyped-call]
    pool.join()


def kept_worker(memory_mb: int) -> ProcessPool:
    """One worker that lasts as long as this process, for those who have too little work to pay for starting one."""
    with _keeping:
        if memory_mb not in _kept or not _kept[memory_mb].active:  # a pool breaks if its idle worker is killed
            while _kept:
                _end(_kept.popitem()[1])
            _kept[memory_mb] = pool = _pool(1, memory_mb)
            # Not `atexit`: Dagster starts a run with `multiprocessing`, and it would wait for the worker for ever.
            Finalize(None, _end, (pool,), exitpriority=1)
        return _kept[memory_mb]


def call_isolated[T](
    function: Callable[..., T], arguments: tuple[Any, ...], timeout: float, memory_mb: int
) -> Future[T]:
    """Like `map_isolated` for one task, in the kept worker."""
    future: Future[T] = kept_worker(memory_mb).schedule(function, list(arguments), timeout=timeout)
    try:
        wait([future])
    except BaseException:  # an interrupted caller frees the worker
        future.cancel()
        raise
    return future


def map_isolated[T, K](
    function: Callable[..., T],
    tasks: Iterable[tuple[K, tuple[Any, ...]]],
    count: int,
    timeout: float,
    memory_mb: int | None = None,
) -> Iterator[tuple[K, Future[T]]]:
    """Yields each task's key with its finished future. A hang or a crash fails that one future."""
    workers = min(cores(), count)
    pool = _pool(workers, memory_mb)
    running: dict[Future[T], K] = {}

    def finished() -> Iterator[tuple[K, Future[T]]]:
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
        _end(pool)
