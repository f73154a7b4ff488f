"""Decides which known object each observed file is. Where the evidence is ambiguous, they stay apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.stages.identify.edited import MOVED, RELATED, RETURNED, Profiles, clear_pairs, similar_pairs
from knowledge_pipeline.stages.identify.likeness import Text, are_distinct, name_of, overlap
from knowledge_pipeline.stages.identify.observed import Observed


class Match(NamedTuple):
    row: Registration
    evidence: str | None  # None for a file that has stayed where it was


class Overwritten(NamedTuple):
    """A path with other bytes than before. Nearly always an edit, but it may be part of a swap or a chain of moves."""

    row: Registration
    seen: Observed


class Pairing:
    """`matches` and `lookalikes` go by the observed path."""

    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self.matches: dict[str, Match] = {}
        # Objects that a file was not matched with and may yet stem from. It must not be more open than they were.
        self.lookalikes: dict[str, list[Registration]] = defaultdict(list)

    def follow(self, observed: Sequence[Observed], known: dict[str, Registration], gone: list[Registration]) -> None:
        """Pairs a scan with the objects at its paths, and with those whose paths it lacks."""
        arrived, overwritten, gone = [], [], list(gone)
        for seen in observed:
            if not (row := known.get(seen.path)):
                arrived.append(seen)
            elif row.native_id and seen.snapshot.native_id not in (None, row.native_id):  # an id outranks the path
                gone.append(row)
                arrived.append(seen)
            elif _has_stayed(row, seen):
                self.matches[seen.path] = Match(row, None)
            else:
                overwritten.append(Overwritten(row, seen))
        replaced = self._replaced(overwritten, alone=not (gone or arrived) and len(overwritten) == 1)
        self._follow_bytes(gone, arrived, overwritten, replaced)
        taken = self._taken()
        vacated = [
            o for o in overwritten if o.seen.path in replaced or o.seen.path in self.matches or _id(o.row) in taken
        ]
        self._follow_text([*gone, *(o.row for o in vacated)], [*arrived, *(o.seen for o in vacated)], MOVED)
        taken = self._taken()
        for row, seen in overwritten:
            reused = _is_vanished(row) and seen.path in replaced
            if seen.path not in self.matches and _id(row) not in taken and not reused:
                self.matches[seen.path] = Match(row, None)
        left = [row for row in gone if _id(row) not in taken]
        self._note_lookalikes(left, arrived, lambda row: name_of(row.path), lambda seen: name_of(seen.path))
        self._note_lookalikes(left, [*arrived, *(o.seen for o in overwritten)], _old_bytes, _new_bytes)

    def restore(self, deleted: Sequence[Registration], arrived: Sequence[Observed]) -> None:
        """Pairs files that no living object accounts for with deleted ones."""
        self.matches |= _exact(deleted, arrived)
        self._follow_text(deleted, arrived, RETURNED)
        self._note_lookalikes(
            deleted, [seen for seen in arrived if seen.path not in self.matches], _old_bytes, _new_bytes
        )

    def _taken(self) -> set[str]:
        return {_id(match.row) for match in self.matches.values()}

    def _replaced(self, overwritten: list[Overwritten], alone: bool) -> set[str]:
        """The paths whose new text is no edit of the old."""
        keys = {
            seen.path: (row.version.parse_key, seen.parse.parse_key)
            for row, seen in overwritten
            if row.version and seen.parse
            if _is_vanished(row) or not (alone or (seen.title and seen.title == row.version.metadata.title))
        }
        self._profiles.load(key for both in keys.values() for key in both)
        return {
            path
            for path, (before, after) in keys.items()
            if (old := self._profiles[before]) and (new := self._profiles[after])
            if overlap(old.pairs, new.pairs)[0] < RELATED or are_distinct(Text(path, old), Text(path, new))
        }

    def _follow_bytes(
        self, gone: list[Registration], arrived: list[Observed], overwritten: list[Overwritten], replaced: set[str]
    ) -> None:
        """An object leaves an overwritten path only if what is there now is not its own next version."""
        self.matches |= _exact(gone, arrived)
        taken = self._taken()
        rows = [row for row in (*gone, *(o.row for o in overwritten)) if _id(row) not in taken]
        files = [seen for seen in (*arrived, *(o.seen for o in overwritten)) if seen.path not in self.matches]
        found = {path: match for path, match in _exact(rows, files).items() if match.row.path != path}
        edited = [o for o in overwritten if o.seen.path not in replaced]
        while True:  # keeping one edit together may break the chain that another was part of
            moved = {_id(match.row): path for path, match in found.items()}
            broken = [o for o in edited if (o.seen.path in found) != (_id(o.row) in moved)]
            if not broken:
                break
            for row, seen in broken:
                found.pop(moved.get(_id(row), seen.path), None)
        self.matches |= found

    def _follow_text(self, rows: Sequence[Registration], files: Sequence[Observed], least: Sequence[float]) -> None:
        taken = self._taken()
        olds = [(row, row.version.parse_key) for row in rows if row.version and _id(row) not in taken]
        news = [(seen, seen.parse.parse_key) for seen in files if seen.parse and seen.path not in self.matches]
        if not (olds and news):
            return
        self._profiles.load(key for _, key in (*olds, *news))
        left = [(row, Text(row.path, profile)) for row, key in olds if (profile := self._profiles[key])]
        came = [(seen, Text(seen.path, profile)) for seen, key in news if (profile := self._profiles[key])]
        before, after = [text for _, text in left], [text for _, text in came]
        pairs = list(similar_pairs(before, after))
        possible = [pair for pair in pairs if _may_be_same(left[pair.old][0], came[pair.new][0])]
        won = {pair.new: pair for pair in clear_pairs(possible, before, after, least)}
        for pair in pairs:
            row, path = left[pair.old][0], after[pair.new].path
            if won.get(pair.new) == pair:
                self.matches[path] = Match(row, f"{pair.common:.0%} of its text is that of {row.path}")
            elif pair.new not in won and (pair.common >= RELATED or pair.contained >= 2 * RELATED):
                self.lookalikes[path].append(row)

    def _note_lookalikes(
        self,
        rows: Iterable[Registration],
        files: Iterable[Observed],
        old: Callable[[Registration], Hashable],
        new: Callable[[Observed], Hashable],
    ) -> None:
        groups: dict[Hashable, dict[Hashable, Registration]] = defaultdict(dict)
        for row in rows:
            groups[old(row)][row.access, row.access_basis] = row
        for seen in files:
            if (key := new(seen)) and not ((match := self.matches.get(seen.path)) and match.evidence):
                self.lookalikes[seen.path] += groups[key].values()


def _exact(gone: Iterable[Registration], arrived: Iterable[Observed]) -> dict[str, Match]:
    """Pairs by ids and by bytes, the strongest evidence first."""
    rows, arrivals = {_id(row): row for row in gone}, {seen.path: seen for seen in arrived}
    matched: dict[str, Match] = {}

    def pair(evidence: str, old: Callable[[Registration], Hashable], new: Callable[[Observed], Hashable]) -> None:
        """Pairs those that share a key with each other and with nothing else."""
        groups: dict[Hashable, tuple[list[Registration], list[Observed]]] = defaultdict(lambda: ([], []))
        for row in rows.values():
            groups[old(row)][0].append(row)
        for seen in arrivals.values():
            groups[new(seen)][1].append(seen)
        for key, (olds, news) in groups.items():
            if key and len(olds) == len(news) == 1 and _may_be_same(olds[0], news[0]):
                matched[news[0].path] = Match(olds[0], evidence)
                del rows[_id(olds[0])], arrivals[news[0].path]

    if not (rows and arrivals):
        return matched
    by_id = partial(pair, "the same id", lambda row: row.business_id, lambda seen: seen.description.business_id)
    pair("the source's own id", lambda row: row.native_id, lambda seen: seen.snapshot.native_id)
    pair("a move event", lambda row: row.path, lambda seen: (told := seen.snapshot.statement) and told.moved_from)
    by_id()
    # Identical files are told apart by the longest ending that their paths share.
    for depth in range(max((path.count("/") + 1 for path in arrivals), default=0), -1, -1):
        pair("the same bytes", partial(_old_bytes, depth=depth), partial(_new_bytes, depth=depth))
    by_id()  # among several versions, those that their bytes have not accounted for
    return matched


def _old_bytes(row: Registration, depth: int = 0) -> Hashable:
    return row.raw_digest and (row.raw_digest, _ending(row.path, depth))


def _new_bytes(seen: Observed, depth: int = 0) -> Hashable:
    """Two empty files have nothing in common but, perhaps, their name."""
    return (
        (depth or seen.snapshot.size)
        and seen.snapshot.raw_digest
        and (seen.snapshot.raw_digest, _ending(seen.path, depth))
    )


def _ending(path: str, parts: int) -> tuple[str, ...]:
    return tuple(path.split("/")[-parts:]) if parts else ()


def _id(row: Registration) -> str:
    return row.source_object_id


def _is_vanished(row: Registration) -> bool:
    return bool(row.hold and row.hold.kind == "deletion")


def _has_stayed(row: Registration, seen: Observed) -> bool:
    named = (row.native_id and seen.snapshot.native_id) or (row.business_id or "") == seen.description.business_id
    return bool(named) or seen.snapshot.raw_digest in (None, row.raw_digest)


def _may_be_same(row: Registration, seen: Observed) -> bool:
    if row.native_id and seen.snapshot.native_id:
        return row.native_id == seen.snapshot.native_id
    return not (row.business_id and seen.description.business_id) or row.business_id == seen.description.business_id
