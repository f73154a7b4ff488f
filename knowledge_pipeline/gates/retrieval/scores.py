"""Document-level Recall, MRR and nDCG, and citation match, of the hits that a user's search gives."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.engines.base import Index
from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.retrieval.questions import Question
from knowledge_pipeline.model.rows import Filter
from knowledge_pipeline.search.answer import Answerer, Request
from knowledge_pipeline.search.guard import access_filter
from knowledge_pipeline.search.hits import Hit

K = 10  # hits, as a search gives by default


class Score(NamedTuple):
    recall: float
    mrr: float
    ndcg: float
    citation_match: float


def mean_scores(scores: Sequence[Score]) -> dict[str, float]:
    return {name: fmean(values) for name, values in zip(Score._fields, zip(*scores, strict=True), strict=False)}


def score_questions(seen: Inspection, index: Index, questions: Sequence[Question]) -> list[Score]:
    """Probes skip the reranker: they test the index, which it cannot mend, and it would slow every release."""
    run = seen.run
    asked = [
        (
            Request.checked(question.query, K, "hybrid", neighbours=0, rerank=False if question.probe else None),
            Filter() if question.held is None else access_filter(question.held, run.now),
        )
        for question in questions
    ]
    encoder = encoder_for(index.meta.contracts.model, run.settings)
    answers = Answerer(run.settings, seen.collection).answer_all(index, encoder, asked)
    return list(map(_score, questions, answers, strict=True))


def _score(question: Question, hits: list[Hit]) -> Score:
    quote, wanted = _plain(question.quote or ""), len(question.relevant)
    documents: dict[str, None] = {}
    quoting: set[str] = set()
    for hit in hits:
        # A hit stands for its copies too, and takes one place unless several of them are wanted.
        same = [hit.document_id, *(copy.document_id for copy in hit.copies)]
        found = [document_id for document_id in same if document_id in question.relevant] or same[:1]
        documents |= dict.fromkeys(found)
        if quote in _plain(hit.text):
            quoting.update(found)
    # Boilerplate holds a probe's words as rightly as the passage that it came from.
    right = question.relevant | quoting if question.probe else question.relevant
    ranks = dict([(at, document_id) for at, document_id in enumerate(documents, 1) if document_id in right][:wanted])
    return Score(
        recall=len(ranks) / wanted,
        mrr=1 / min(ranks) if ranks else 0.0,
        ndcg=_gain(ranks) / _gain(range(1, wanted + 1)),
        citation_match=float(not quoting.isdisjoint(ranks.values())),
    )


def _gain(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(at + 1) for at in ranks if at <= K)


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()
