"""Work that may outlast a sensor tick, such as listing a source that does not answer."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, wait

WAIT_SECONDS = 3.0


class Background[K: Hashable, T]:
    """Each task runs in a thread of its own, so that a slow one holds up neither the tick nor the others."""

    def __init__(self) -> None:
        self._futures: dict[K, Future[T]] = {}

    def finished(self, tasks: Mapping[K, Callable[[], T]]) -> dict[K, Future[T]]:
        """Starts the tasks that are not running, and waits a little. One that takes longer is returned later."""
        self._futures = {key: future for key, future in self._futures.items() if key in tasks or not future.done()}
        started = {key: _start(task) for key, task in tasks.items() if key not in self._futures}
        self._futures |= started
        wait(started.values(), WAIT_SECONDS)
        return {key: self._futures.pop(key) for key in tasks if self._futures[key].done()}


def _start[T](task: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(task())
        except BaseException as error:  # a panic in a Rust library is no Exception
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # a pool's threads would keep the process from ending
    return future
