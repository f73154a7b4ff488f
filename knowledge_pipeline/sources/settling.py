"""Tells which files are still being written, so that automatic syncs take neither half of one nor one whose sidecar
is about to land.
"""

import fcntl
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from knowledge_pipeline.sources.sorting import Listed

QUIET = timedelta(seconds=2)
_QUIET_IF_OPEN = timedelta(seconds=60)  # an office program keeps its document open for hours
_LONGEST_WAIT = timedelta(minutes=10)  # for a file that never ends, such as a log
_DELETIONS_WAIT = timedelta(seconds=6)


class _Seen(NamedTuple):
    changed_at: datetime
    waits_since: datetime | None


class Settling:
    """An ordinary save is taken at once: one that follows a pause, and leaves most of a known file.

    A `patient` one is for a run that has seen no earlier change and cannot tell. It waits once for all fresh files.
    """

    def __init__(self, *, patient: bool = False) -> None:
        self.patient = patient
        self._seen: dict[str, dict[str, _Seen]] = {}  # by source and path, the files that have changed lately

    def unsettled(self, source: str, changed: list[Listed], sizes: Mapping[str, int], now: datetime) -> set[str]:
        """`sizes` are those of the files as they were last captured."""
        before = self._seen.get(source, {})
        seen = {
            path: last for path, last in before.items() if not last.waits_since and now - last.changed_at < 2 * QUIET
        }
        for item in (listed.item for listed in changed if not listed.excluded):
            # Only a folder tells a change time. Other sources give whole objects.
            if item.event_time and os.path.isabs(item.key) and abs(age := now - item.event_time) < _QUIET_IF_OPEN:  # noqa: PTH117
                last = before.get(item.path)
                again = last and (last.waits_since or timedelta() < item.event_time - last.changed_at < QUIET)
                ordinary = not (self.patient or again) and item.path in sizes and 2 * item.size > sizes[item.path]
                waits = (abs(age) < QUIET and not ordinary) or _is_open_for_writing(item.key)
                since = (last and last.waits_since) or now
                seen[item.path] = _Seen(item.event_time, since if waits and now - since < _LONGEST_WAIT else None)
        self._seen[source] = seen
        return {path for path, last in seen.items() if last.waits_since}

    def may_be_moving(self, source: str, arrivals: set[str], now: datetime) -> bool:
        """Whether a missing file may be one of these under a new name. A file that never ends holds up no deletion."""
        waiting = (self._seen[source][path].waits_since for path in arrivals)
        return any(since and now - since < _DELETIONS_WAIT for since in waiting)

    @property
    def waiting(self) -> bool:
        return any(last.waits_since for seen in self._seen.values() for last in seen.values())


def _is_open_for_writing(path: str) -> bool:
    """Linux refuses a read lease on such a file. It tells only the file's owner and root, and only of this machine."""
    if sys.platform == "linux":
        with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            try:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a writer that comes meanwhile must not end us
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False
