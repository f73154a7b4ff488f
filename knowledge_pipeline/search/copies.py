"""Folds exact copies into one hit. It sees only rows that passed the caller's filter, so it reveals no other."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from knowledge_pipeline.engines.base import Index, Scored
from knowledge_pipeline.model.rows import Filter, Row, Terms

MAX_LOOKUP = 10_000

type Sameness = tuple[str, datetime | None, datetime | None]


def sameness(row: Row) -> Sameness:
    """Equal for exact copies. One text with two periods of validity is two rules."""
    return row.text_digest, row.metadata.valid_from, row.metadata.valid_to


def fold(ranked: list[Scored], authority: Mapping[str, int]) -> list[Scored]:
    """Keeps one document of each group of copies: that of the highest authority, and among those the best match."""
    groups: dict[Sameness, list[Scored]] = defaultdict(list)
    for hit in ranked:
        groups[sameness(hit.row)].append(hit)
    kept = []
    for hits in groups.values():
        chosen = max(hits, key=lambda hit: authority.get(hit.row.source, 0))
        kept.append(Scored(chosen.row, hits[0].score))  # folding costs the text no rank
        kept += (hit for hit in hits if hit.row.document_id == chosen.row.document_id and hit is not chosen)
    return sorted(kept, key=lambda hit: -hit.score)


def with_copies(
    index: Index, filter: Filter, hits: list[Scored], authority: Mapping[str, int]
) -> list[tuple[Scored, list[Row]]]:
    """Each hit with its other copies. The index is asked, since a copy need not have been among the candidates."""
    digests = Terms("text_digest", frozenset(hit.row.text_digest for hit in hits))
    groups: dict[Sameness, list[Row]] = defaultdict(list)
    found = index.lookup(filter & Filter(must=(digests,)), [0], MAX_LOOKUP) if hits else []
    for row in sorted(found, key=lambda row: (-authority.get(row.source, 0), row.path, row.source)):
        groups[sameness(row)].append(row)
    listed = []
    for row, score in hits:
        copies = groups[sameness(row)]
        if copies and authority.get(copies[0].source, 0) > authority.get(row.source, 0):
            row = _same_passage(index, filter, row, copies[0].document_id)
        listed.append((Scored(row, score), [copy for copy in copies if copy.document_id != row.document_id]))
    return listed


def _same_passage(index: Index, filter: Filter, row: Row, document_id: str) -> Row:
    """`row` itself if the other document, being of another format, is cut elsewhere."""
    there = index.lookup(filter & Filter(must=(Terms("document_id", frozenset([document_id])),)), [row.ordinal], 1)
    return there[0] if there and there[0].text.split() == row.text.split() else row
