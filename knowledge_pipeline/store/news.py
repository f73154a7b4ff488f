"""Spares a piece of work from asking again and again whether a table has changed. On S3 each asking is a request."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class News:
    """Within `steady`, a table that was found unchanged counts as unchanged until there is news of anything.

    News is another version of any table, another pointer, or a commit of our own. So what is read is what a quicker
    process would have read a moment earlier, and never an effect without its cause.
    """

    def __init__(self) -> None:
        self.latest = object()
        self._states: dict[object, object] = {}
        self._thread = threading.local()

    @contextmanager
    def steady(self) -> Iterator[None]:
        """For this thread. Whatever was committed before it began is seen. No lock may be taken inside."""
        if not (nested := self._is_steady()):
            self.announce()
        self._thread.steady = True
        try:
            yield
        finally:
            self._thread.steady = nested

    def announce(self) -> None:
        self.latest = object()

    def notice(self, subject: object, state: object) -> None:
        if subject not in self._states or self._states[subject] != state:
            self.announce()
            self._states[subject] = state

    def none_since(self, news: object) -> bool:
        return news is self.latest and self._is_steady()

    def _is_steady(self) -> bool:
        return getattr(self._thread, "steady", False)
