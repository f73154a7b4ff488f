"""Keeps every core busy: with processes for a stage's own Python code, and with threads while it waits for S3."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from multiprocessing.connection import Connection
from queue import SimpleQueue

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.machine import cores
from knowledge_pipeline.model.spread import grouped
from knowledge_pipeline.workers.pool import SPAWN, start_worker

_WORTH_STARTING = 3_000_000  # characters; less is done before the workers would have paid for their start
_TASK = 200_000  # characters
_MOST_WORKERS = 8  # as many as one process can feed
_REQUESTS = 16  # at once
_GROUP_BYTES, _GROUP_OBJECTS = 64 << 20, 256


def usable_cores() -> int:
    return min(cores(), _MOST_WORKERS)


def overlapped[A, T](
    function: Callable[[A], T], items: Iterable[A], size: Callable[[A], int], distant: bool
) -> Iterator[T]:
    """Like `map`, for a function that fetches or stores `size` bytes. Threads would only slow a local disk down."""
    if not distant:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(_REQUESTS) as pool:
        for group in grouped(items, lambda item: max(size(item), _GROUP_BYTES // _GROUP_OBJECTS), _GROUP_BYTES):
            yield from pool.map(function, group)


class Cores(ExitStack):
    """`spread` works in this process at first, and in workers once there has been much to do.

    Each worker imports the function's module, so that should be a light one.
    """

    _done = 0

    def spread[A, T](
        self, function: Callable[[A], T], items: Iterable[A], characters: Callable[[A], int]
    ) -> Iterator[T]:
        tasks = grouped(items, characters, _TASK)
        while self._done < _WORTH_STARTING or cores() == 1:
            if not (task := next(tasks, None)):
                return
            self._done += sum(map(characters, task))
            yield from map(function, task)
        for results in self._threads.map(partial(self._in_a_worker, function), tasks, buffersize=4 * usable_cores()):
            yield from results

    @cached_property
    def _threads(self) -> Executor:
        """One to wait for each worker."""
        threads, self._idle = ThreadPoolExecutor(usable_cores()), SimpleQueue[Connection]()
        self.callback(threads.shutdown, cancel_futures=True)
        for _ in range(usable_cores()):
            # Not `ProcessPoolExecutor`: its workers share a pipe, and it hangs if one is killed while it writes there.
            ours, theirs = SPAWN.Pipe()
            (worker := SPAWN.Process(target=_serve, args=(theirs,), daemon=True)).start()
            theirs.close()
            self.callback(worker.join)
            self.callback(worker.kill)
            self._idle.put(ours)
        return threads

    def _in_a_worker[A, T](self, function: Callable[[A], T], items: list[A]) -> list[T]:
        pipe = self._idle.get()
        try:
            pipe.send((function, items))
            answer: list[T] | Exception = pipe.recv()
        except EOFError, OSError:
            raise PipelineError("A worker died, perhaps for lack of memory. Nothing is lost: run again.") from None
        finally:
            self._idle.put(pipe)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(pipe: Connection) -> None:
    start_worker()
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            function, items = pipe.recv()
            try:
                pipe.send(list(map(function, items)))
            except Exception as error:
                pipe.send(error)
