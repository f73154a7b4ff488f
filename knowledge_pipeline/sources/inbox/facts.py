"""What events add up to. Each aspect of an object keeps the word of the highest sequence."""

from collections.abc import Callable
from copy import replace
from datetime import datetime
from typing import Any

from knowledge_pipeline.model.events import Fact, Facts
from knowledge_pipeline.model.metadata import SIDECAR_KEYS
from knowledge_pipeline.sources.inbox.envelope import Change, Remains

# An upsert states a whole revision, but silence never changes who may read it or what it is a version of.
_DESCRIPTIVE = SIDECAR_KEYS - {"allow", "deny", "id"}


class Ledger:
    """The facts of the subjects in one batch of events."""

    def __init__(self, stored: Callable[[str], Facts], by_path: bool) -> None:
        """With `by_path` a subject is a path, so its facts have to follow a move and end with a delete."""
        self._stored, self._by_path = stored, by_path
        self.changed: dict[str, Facts] = {}

    def facts(self, subject: str) -> Facts:
        return self.changed.get(subject) or self._stored(subject)

    def apply(self, change: Change, content: Any) -> set[str]:
        """Returns the subjects that it changed: none if it is late."""
        touched = self._say(change, content)
        known = self.facts(change.subject)
        corrected = {
            key: replace(fact, doubt=None, doubted_id=None)
            for key, fact in known.items()
            if fact.doubt and fact.doubted_id == change.sent_id
        }
        return touched | self._record(change.subject, corrected, follow=False)

    def _say(self, change: Change, content: Any) -> set[str]:
        assert change.sequence is not None
        order, kind = (change.sequence,), change.kind
        said = {key: value for key, value in change.data.items() if key in SIDECAR_KEYS}
        if kind in ("upsert", "restore", "delete"):
            said["live"] = kind != "delete"
        if not self._by_path:
            said |= {"path": change.data["path"]} if "path" in change.data and kind != "delete" else {}
            said = {**dict.fromkeys(_DESCRIPTIVE), **said, "content": content} if kind == "upsert" else said
        elif kind == "move":
            return self._move(change, said)
        elif kind == "delete":
            said |= dict.fromkeys((*SIDECAR_KEYS, "moved_from"))
        return self._record(change.subject, {key: Fact(order, value, change.time) for key, value in said.items()})

    def doubt(self, event: Remains, why: str) -> set[str]:
        """A malformed event may have meant to restrict. It hides its subject until a sound one says what it should."""
        touched: set[str] = set()
        for subject in event.subjects:
            for aspect in event.aspects:
                known = self.facts(subject).get(aspect, Fact((-1,)))
                sequence = known.order[0] + (not known.doubt) if event.sequence is None else event.sequence
                touched |= self._record(
                    subject, {aspect: replace(known, order=(sequence,), doubt=why, doubted_id=event.sent_id)}
                )
        return touched

    def _move(self, change: Change, said: dict[str, Any]) -> set[str]:
        assert change.sequence is not None
        order, old, new = (change.sequence,), change.subject, change.data["path"]
        known = self.facts(old)
        if old == new or ("moved_to" in known and known["moved_to"].order == order):
            return set()
        cleared = {key: Fact(order, None, change.time) for key in (*SIDECAR_KEYS, "moved_from")}
        carried = {key: _carried(order, f) for key, f in known.items() if key in SIDECAR_KEYS and f.order < order}
        given = {
            key: Fact(order * 2, value, change.time) for key, value in {**said, "moved_from": old, "live": True}.items()
        }
        left = self._record(old, {**cleared, "moved_to": Fact(order, new, change.time)}, follow=False)
        return left | self._record(new, cleared | carried | given)

    def _record(self, subject: str, news: Facts, follow: bool = True) -> set[str]:
        known = self.facts(subject)
        newer = {key: fact for key, fact in news.items() if _outranks(fact, known.get(key))}
        touched = set()
        if newer:
            self.changed[subject] = known | newer
            touched.add(subject)
        # An event that a move overtook still speaks of the file, which is at another path by now.
        if follow and (move := known.get("moved_to")):
            behind = {k: _carried(move.order, f) for k, f in news.items() if k in SIDECAR_KEYS and f.order < move.order}
            touched |= self._record(move.value, behind) if behind else set()
        return touched


def _carried(move: tuple[int, ...], fact: Fact) -> Fact:
    return replace(fact, order=(*move, *fact.order))


def _outranks(fact: Fact, known: Fact | None) -> bool:
    """At one sequence, the sound event beats the malformed one: it is its correction."""
    return known is None or (fact.order, not fact.doubt) > (known.order, not known.doubt)


def value_of(facts: Facts, aspect: str) -> Any:
    return facts[aspect].value if aspect in facts else None


def described(facts: Facts) -> dict[str, Any]:
    """The fields of a `SourceObject` that events fill."""
    metadata = {key: facts[key].value for key in sorted(SIDECAR_KEYS) if value_of(facts, key) is not None}
    return {
        "metadata": metadata or None,
        "metadata_error": next((fact.doubt for _, fact in sorted(facts.items()) if fact.doubt), None),
        "moved_from": value_of(facts, "moved_from"),
    }


def last_time(facts: Facts) -> datetime | None:
    return max((fact.time for fact in facts.values() if fact.time), default=None)
