"""Recognizes a purged text that comes back in other bytes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched

from knowledge_pipeline.model.access import CLOSED
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.records import Doubt
from knowledge_pipeline.model.sentences import mark_sets, sentence_marks
from knowledge_pipeline.stages.identify.copies import Arrival
from knowledge_pipeline.store.table import Partition

_ALIKE = 0.6  # of its sentences
_SURE = 3  # sentences; fewer may stand in any document, unless it has hardly more


class PurgedTexts:
    def __init__(self, decisions: list[Decision], parses: Partition[CanonicalDocument]) -> None:
        self._parses = parses
        standing = [d for d in decisions if d.kind == "purge" and not d.lifted and d.text_digest]
        self.digests = {d.text_digest for d in standing}
        self._standing = standing

    def doubts(self, arrivals: Sequence[Arrival]) -> Iterator[tuple[str, Doubt]]:
        """Each with the path that it is about. A copy that served beside the purged file may be edited freely."""
        new = [arrival for arrival in arrivals if not arrival.row.version] if self.digests else []
        for some in batched(new, 256, strict=False):
            parses = {p.parse_key: p for p in self._parses.read(self._parses.having({a.parse_key for a in some}))}
            yield from (
                (a.seen.path, doubt) for a in some for doubt in self._doubts(a.row.document_id, parses[a.parse_key])
            )

    def _doubts(self, document_id: str, parse: CanonicalDocument) -> Iterator[Doubt]:
        """The purged file itself counts as corrected once a sentence of it is changed or gone."""
        for own in mark_sets(sentence_marks(parse.text)):
            shared = Counter(at for mark in own for at in self._holding.get(mark, ()))
            for (at, size), found in shared.items():
                decision = self._standing[at]
                least = 1 if decision.document_id == document_id else _ALIKE
                if found >= least * size and found >= min(_SURE, len(own) / 4):
                    reason = f"it got text from {decision.path}, which was purged"
                    yield Doubt(cause="copy", reason=reason, limit=CLOSED)
                    return

    @cached_property
    def _holding(self) -> dict[bytes, list[tuple[int, int]]]:
        """For each mark, the place of each decision that has it, and how many marks of that kind it has."""
        found = defaultdict(list)
        for at, decision in enumerate(self._standing):
            for marks in mark_sets(decision.sentences or b""):
                for mark in marks:
                    found[mark].append((at, len(marks)))
        return found
