"""Which version of each document was in force at a moment."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from knowledge_pipeline.model.force import Succession
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.timeline import Stretch, in_force_then

_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def version_key(entry: Entry) -> str:
    """Stands in a row's `allow`, so that one filter clause selects versions."""
    return f"{entry.source_object_id}/{entry.version.representation_id}"


class _Answer(NamedTuple):
    since: datetime
    until: datetime
    key: str | None


class Past:
    """Keeps each document's last answer with the time for which it holds. So a query works out only the documents
    that changed between its moment and the previous one's.
    """

    def __init__(
        self,
        documents: Iterable[list[Registration]],
        timelines: Mapping[str, list[Stretch]],
        supersessions: Sequence[tuple[str, str]],
    ) -> None:
        self._documents, self._timelines, self._supersessions = list(documents), timelines, supersessions
        self._successors = {newer: timelines[newer] for newer, _ in supersessions if newer in timelines}
        self._superseded = {older for _, older in supersessions}
        self._answers = [_Answer(_LAST, _FIRST, None)] * len(self._documents)

    def keys(self, moment: datetime) -> Iterator[str]:
        waiting = {key for key, timeline in self._successors.items() if all(s.start > moment for s in timeline)}
        succession = Succession(self._supersessions, waiting)
        for at, (since, until, key) in enumerate(self._answers):
            if not since <= moment < until:
                self._answers[at] = answer = self._answer(self._documents[at], succession, moment)
                key = answer.key
            if key:
                yield key

    def _answer(self, rows: list[Registration], succession: Succession, moment: datetime) -> _Answer:
        objects = {row.source_object_id for row in rows}
        if objects & self._superseded:
            objects.update(self._successors)
        turns = [
            turn for key in objects for one in self._timelines.get(key, ()) for turn in (one.start, one.end) if turn
        ]
        found = in_force_then(succession.standing(rows), self._timelines, moment)
        return _Answer(
            max((turn for turn in turns if turn <= moment), default=_FIRST),
            min((turn for turn in turns if turn > moment), default=_LAST),
            version_key(Entry.of(*found)) if found else None,
        )
