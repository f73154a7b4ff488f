"""When each version of a source object was in force, worked out from the object's registry rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from knowledge_pipeline.model.force import UnclearOrder, newest
from knowledge_pipeline.model.records import Registration, Version

_CLOCK_TICK = timedelta(milliseconds=20)  # a file's times can lag the wall clock by one tick of the kernel's


class Stretch(NamedTuple):
    """It lasts until `end`, or until a later stretch starts."""

    version: Version
    start: datetime
    end: datetime | None


def stretches(rows: Sequence[Registration]) -> list[Stretch]:
    """`rows` are one object's, oldest first. Valid time counts where it is given; else when the source changed."""
    found: list[Stretch] = []
    versioned = (row for row in rows if row.version and row.at_source)
    for _, run in groupby(versioned, key=lambda row: row.version and row.version.document_version_id):
        states = [(row.version, min(row.event_time + _CLOCK_TICK, row.recorded_at)) for row in run if row.version]
        version, appeared = states[-1][0], states[0][1]
        if found and found[-1].start > appeared:  # it was replaced before its date came
            found.pop()
        if released := [at for state, at in states if state.metadata.status != "draft"]:
            first = min(released[0], version.modified_at) if not found and released[0] == appeared else released[0]
            ends = [version.metadata.valid_to]
            if version.metadata.status != "approved":
                ends.append(
                    next(
                        at
                        for state, at in states
                        if state.metadata.status == version.metadata.status and at >= released[0]
                    )
                )
            found.append(Stretch(version, version.metadata.valid_from or first, min(filter(None, ends), default=None)))
    return found


def in_force_then(
    objects: Iterable[Registration],
    timelines: Mapping[str, list[Stretch]],
    superseded: Collection[str],
    moment: datetime,
) -> tuple[Registration, Version] | None:
    """The version of one document that was in force at a moment, with today's row of the object that holds it."""
    started = {
        row.source_object_id: (row, stretch)
        for row in objects
        if row.state in ("live", "quarantined") and row.source_object_id not in superseded
        for stretch in timelines.get(row.source_object_id, ())
        if stretch.start <= moment
    }
    if not started:
        return None
    try:
        row, version = newest([(row, stretch.version) for row, stretch in started.values()])
    except UnclearOrder:
        return None
    end = started[row.source_object_id][1].end
    return None if end and end <= moment else (row, version)
