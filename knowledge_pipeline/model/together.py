"""Lets threads that want the same kind of work at the same time share one pass of it."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future


class Together[Given, Made]:
    """Nobody waits for company: a lone caller runs at once, and those who come while all lanes are busy go as one.

    For work that is bound by reading memory, as a model's weights, this makes a request
    cheaper just when there are many.
    """

    def __init__(self, work: Callable[[list[Given]], Iterable[Made]], lanes: int = 1) -> None:
        self._work, self._free = work, lanes
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Given, Future[Made]]] = deque()

    def __call__(self, given: Given) -> Made:
        mine: Future[Made] = Future()
        with self._changed:
            self._waiting.append((given, mine))
            self._changed.wait_for(lambda: mine.done() or (self._free and not mine.running()))
            if mine.done():
                return mine.result()
            taken, self._waiting = self._waiting, deque()
            self._free -= 1
            for _, future in taken:
                future.set_running_or_notify_cancel()
        try:
            for (_, future), made in zip(taken, list(self._work([each for each, _ in taken])), strict=True):
                future.set_result(made)
        except BaseException as error:
            for _, future in taken:
                if not future.done():
                    future.set_exception(error)
        with self._changed:
            self._free += 1
            self._changed.notify_all()
        return mine.result()
