"""Decides which file that appeared is one that went away. Where the evidence is ambiguous, they stay apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.stages.identify.register import Observed


class Match(NamedTuple):
    row: Registration
    evidence: str


def match_renames(gone: Iterable[Registration], arrived: Iterable[Observed]) -> dict[str, Match]:
    """By the path of the arrival."""
    rows = {row.source_object_id: row for row in gone}
    arrivals = {seen.snapshot.path: seen for seen in arrived}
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
                matched[news[0].snapshot.path] = Match(olds[0], evidence)
                del rows[olds[0].source_object_id], arrivals[news[0].snapshot.path]

    pair("the source's own id", lambda row: row.native_id, lambda seen: seen.snapshot.native_id)
    # Identical files are told apart by the longest ending that their paths share.
    for depth in range(max((path.count("/") + 1 for path in arrivals), default=0), -1, -1):
        pair(
            "the same bytes",
            lambda row, n=depth: row.raw_digest and (row.raw_digest, _ending(row.path, n)),  # type: ignore[misc]
            lambda seen, n=depth: (
                (n or seen.snapshot.size)  # type: ignore[misc]
                and (seen.snapshot.raw_digest, _ending(seen.snapshot.path, n))
            ),
        )
    pair("the same id", lambda row: row.business_id, lambda seen: seen.description.business_id)
    return matched


def _ending(path: str, parts: int) -> tuple[str, ...]:
    return tuple(path.split("/")[-parts:]) if parts else ()


def _may_be_same(row: Registration, seen: Observed) -> bool:
    if row.native_id and seen.snapshot.native_id:
        return row.native_id == seen.snapshot.native_id
    return not (row.business_id and seen.description.business_id) or row.business_id == seen.description.business_id
