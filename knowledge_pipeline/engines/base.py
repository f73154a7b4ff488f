"""The interface that both engines implement. Access rules and score fusion live above it."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.rows import Batch, Filter, IndexMeta, Row, Vectors
from knowledge_pipeline.model.spread import Spread, here


class IndexGone(PipelineError):
    """The engine does not hold this generation whole: it was retired, deleted or damaged."""

    def __init__(self, generation: str, cause: object = "it is not in the engine", command: str = "kp sync") -> None:
        super().__init__(f"Generation {generation} cannot be read ({cause}). `{command}` rebuilds it from the tables.")


class Scored(NamedTuple):
    row: Row
    score: float


class Index(Protocol):
    """One sealed generation."""

    @property
    def meta(self) -> IndexMeta: ...

    def count(self) -> int: ...

    def read(self, document_ids: Collection[str] | None = None) -> Iterator[Batch]:
        """What the engine really holds for these documents, or for all, in any order."""

    def lookup(self, filter: Filter, ordinals: Collection[int], limit: int) -> list[Row]:
        """Up to `limit` rows that pass the filter and stand at one of these places in their document, in any order."""

    def keyword(self, query: str, filter: Filter, k: int) -> list[Scored]:
        """The best `k` by Lucene's BM25 over `terms.query_terms`, with their weights. A query is never syntax."""

    def vector(self, query: Vectors, filter: Filter, k: int) -> list[Scored]:
        """The nearest `k`, scored by cosine."""


class Engine(Protocol):
    """The generations of one collection, and the pointer to the active one."""

    @property
    def contract(self) -> str:
        """All that decides how rows are indexed. A generation can be cloned only under the same contract."""

    def active(self) -> str | None: ...

    def swap(self, expected: str | None, generation: str) -> bool:
        """Moves the pointer if it still names `expected`."""

    def generations(self) -> list[str]:
        """Those that it holds, sealed or not."""

    def open(self, generation: str) -> Index:
        """Raises `IndexGone` unless it is sealed and whole."""

    def check(self, generation: str) -> None:
        """Reads all of it, and raises `IndexGone` if it is not as it was sealed."""

    def can_clone(self, generation: str) -> bool:
        """False if it is gone, if cloning is not offered, or if deleted rows have piled up in it."""

    def build(
        self,
        meta: IndexMeta,
        batches: Iterable[Batch],
        base: str | None = None,
        without: Collection[str] = (),
        spread: Spread = here,
    ) -> None:
        """Builds and seals a generation: the rows of `base` less those of the documents `without`, plus `batches`.

        It replaces whatever an earlier attempt left under the same name. `spread` works out the rows' terms.
        """

    def drop(self, generation: str) -> None: ...
