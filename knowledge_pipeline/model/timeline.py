"""When each version of a source object was in force, worked out from the object's registry rows."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, dropwhile, groupby
from typing import NamedTuple

from knowledge_pipeline.model.clock import is_in_future
from knowledge_pipeline.model.force import UnclearOrder, serving
from knowledge_pipeline.model.records import Registration, Version

_CLOCK_TICK = timedelta(milliseconds=20)  # a file's times can lag the wall clock by one tick of the kernel's


class Stretch(NamedTuple):
    """It lasts until `end`, or until a later stretch starts."""

    version: Version
    start: datetime
    end: datetime | None


class _State(NamedTuple):
    row: Registration
    version: Version
    at: datetime


def stretches(rows: Sequence[Registration], now: datetime) -> list[Stretch]:
    """`rows` are one object's, oldest first. Valid time counts where it is given; else when the source changed."""
    # The source's times may run backwards, as after a reset in git. The order of the rows is the true one.
    claimed = [min(row.event_time + _CLOCK_TICK, row.recorded_at) for row in rows]
    earliest = min(claimed, default=now)  # stands for the time of a clock that ran ahead
    times = accumulate((min(earliest, now) if is_in_future(at, now) else at for at in claimed), max)
    states = [
        _State(row, row.version, at)
        for row, at in zip(rows, times, strict=True)
        if row.version and row.state != "excluded" and row.document_id == rows[-1].document_id
    ]
    found: list[Stretch] = []
    for (deleted, _), group in groupby(states, key=lambda s: (s.row.state == "deleted", s.version.document_version_id)):
        run = list(group)
        if found and found[-1].start > run[0].at:  # it was replaced before its date came
            found.pop()
        if deleted and found:
            found[-1] = found[-1]._replace(end=min(found[-1].end or run[0].at, run[0].at))
        elif not deleted and (stretch := _stretch(run, found[-1].version if found else None)):
            found.append(stretch)
    return found


def _stretch(states: list[_State], before: Version | None) -> Stretch | None:
    """`states` are those of one version. What was last said of its dates corrects what was said earlier."""
    row, version, _ = states[-1]
    metadata = version.metadata
    if not (released := list(dropwhile(lambda state: state.version.metadata.status == "draft", states))):
        return None
    start = released[0].at
    if not before and released[0] is states[0]:
        start = min(start, version.modified_at)
    if metadata.valid_from:
        # An edit under an unchanged date was not in force before it was made.
        inherited = before and before.metadata.valid_from == metadata.valid_from
        start = max(start, metadata.valid_from) if inherited else metadata.valid_from
    ends = [metadata.valid_to, row.withdraw_at]
    if metadata.status != "approved":
        ends.append(next(state.at for state in released if state.version.metadata.status == metadata.status))
    return Stretch(version, start, min(filter(None, ends), default=None))


def in_force_then(
    objects: Iterable[Registration],
    timelines: Mapping[str, list[Stretch]],
    moment: datetime,
) -> tuple[Registration, Version] | None:
    """The version of one document that was in force at a moment, with today's row of the object that holds it."""
    started = {
        row.source_object_id: (row, stretch)
        for row in objects
        if row.at_source
        for stretch in timelines.get(row.source_object_id, ())
        if stretch.start <= moment
    }
    if not started:
        return None
    try:
        row, version = serving([(row, stretch.version) for row, stretch in started.values()])
    except UnclearOrder:
        return None
    end = started[row.source_object_id][1].end
    return None if row.state == "hidden" or (end and end <= moment) else (row, version)
