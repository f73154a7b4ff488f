"""From a checked request to hits: rank, fold copies, rerank, share the places among documents, and add neighbours."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.reranker import reranker_named
from knowledge_pipeline.engines.base import Index, Scored
from knowledge_pipeline.model.errors import suggest
from knowledge_pipeline.model.rows import Filter, Row, Terms, Vectors
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.search.copies import MAX_LOOKUP, fold, with_copies
from knowledge_pipeline.search.filters import BadSearch
from knowledge_pipeline.search.fusion import ordered
from knowledge_pipeline.search.hits import Hit
from knowledge_pipeline.search.ranking import Mode, candidates, query_text, share_of, spread
from knowledge_pipeline.search.synonyms import SynonymFile
from knowledge_pipeline.settings import Settings

MAX_HITS = 1000
MAX_QUERY_CHARACTERS = 10_000
MAX_NEIGHBOURS = 10


class Request(NamedTuple):
    query: str
    k: int
    mode: Mode
    neighbours: int
    rerank: bool | None

    @classmethod
    def checked(cls, query: str, k: int, mode: Mode, neighbours: int, rerank: bool | None) -> Request:
        query = normalize(query).strip()
        if mode not in get_args(Mode):
            raise BadSearch(f"Unknown mode {mode!r}. {suggest(str(mode), get_args(Mode))}")
        if not 1 <= k <= MAX_HITS:
            raise BadSearch(f"k must be between 1 and {MAX_HITS}.")
        if not 0 <= neighbours <= MAX_NEIGHBOURS:
            raise BadSearch(f"neighbours must be between 0 and {MAX_NEIGHBOURS}.")
        if not 0 < len(query) <= MAX_QUERY_CHARACTERS:
            raise BadSearch(f"A query needs between 1 and {MAX_QUERY_CHARACTERS:,} characters.")
        return cls(query, k, mode, neighbours, rerank)


class Answerer:
    """Answers by the settings of one collection."""

    def __init__(self, settings: Settings, collection: str) -> None:
        self._settings, self._options = settings, settings.collections[collection].search
        self._authority = {name: source.authority for name, source in settings.sources.items()}
        self._synonyms = SynonymFile(settings.resolve(self._options.synonyms)) if self._options.synonyms else None

    def answer(self, index: Index, encoder: Callable[[], Encoder], request: Request, filter: Filter) -> list[Hit]:
        """Every row that it reads passes `filter`."""
        wordings = self._wordings(request)
        return self._hits(
            index, lambda: encoder().encode_queries([query_text(wordings)]).ravel(), wordings, request, filter
        )

    def answer_all(self, index: Index, encoder: Encoder, asked: Sequence[tuple[Request, Filter]]) -> list[list[Hit]]:
        """As `answer` would for each, but the model reads all the queries in one batch."""
        worded = [self._wordings(request) for request, _ in asked]
        vectors = encoder.encode_queries([query_text(wordings) for wordings in worded])
        return [
            self._hits(index, vector.ravel, wordings, request, filter)
            for vector, wordings, (request, filter) in zip(vectors, worded, asked, strict=True)
        ]

    def _wordings(self, request: Request) -> list[str]:
        return self._synonyms.current().wordings(request.query) if self._synonyms else [request.query]

    def _hits(
        self, index: Index, encode: Callable[[], Vectors], wordings: list[str], request: Request, filter: Filter
    ) -> list[Hit]:
        options, query, k = self._options, request.query, request.k
        if request.rerank and not options.reranker:
            raise BadSearch("There is no reranker. Name one as `reranker` in the collection's search settings.")
        reranker = None if request.rerank is False else options.reranker
        share, wanted = share_of(k, options.per_document), max(k, options.rerank_depth) if reranker else k
        found_first = candidates(index, encode, wordings, filter, request.mode, wanted, share, self._authority)
        ranked = fold(found_first, self._authority)
        if reranker:
            shortlist = [hit.row for hit in spread(ranked, wanted, max(share, wanted // 3))]
            scores = reranker_named(reranker, self._settings).scores(query, [_with_context(row) for row in shortlist])
            ranked = ordered(list(map(Scored, shortlist, scores, strict=True)))
        best = spread(ranked, k, share)
        found = with_copies(index, filter, best, self._authority)
        around = _neighbours(index, filter, [hit.row for hit, _ in found], request.neighbours)
        return [Hit.of(hit, copies, rows) for (hit, copies), rows in zip(found, around, strict=True)]


def _with_context(row: Row) -> str:
    return f"{' > '.join(dict.fromkeys((row.title, *row.heading_path)))}\n{row.text}"


def _neighbours(index: Index, filter: Filter, rows: list[Row], reach: int) -> list[list[Row]]:
    """For each row, those within `reach` of it in its own revision, in reading order."""
    if not reach:
        return [[] for _ in rows]
    spans = [range(max(0, row.ordinal - reach), row.ordinal + reach + 1) for row in rows]
    found: dict[tuple[str, int], Row] = {}
    step = int((MAX_LOOKUP / (2 * reach + 1)) ** 0.5)  # a lookup may give each place asked for in each document
    for start in range(0, len(rows), step):
        documents = Terms("document_id", frozenset(row.document_id for row in rows[start : start + step]))
        ordinals = set[int]().union(*spans[start : start + step])
        for row in index.lookup(filter & Filter(must=(documents,)), ordinals, MAX_LOOKUP):
            found[row.representation_id, row.ordinal] = row
    return [
        [found[row.representation_id, at] for at in span if (row.representation_id, at) in found]
        for row, span in zip(rows, spans, strict=True)
    ]
