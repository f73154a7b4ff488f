"""Document-level Recall, MRR and nDCG, and citation match."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.engines.base import Index
from knowledge_pipeline.gates.retrieval.questions import Question
from knowledge_pipeline.model.rows import Filter
from knowledge_pipeline.search.guard import access_filter
from knowledge_pipeline.search.ranking import rank
from knowledge_pipeline.workers.run import Run

K = 10
_CHUNKS = 30  # asked for, to fill K documents


class Score(NamedTuple):
    recall: float
    mrr: float
    ndcg: float
    citation_match: float


def mean_scores(scores: Sequence[Score]) -> dict[str, float]:
    return {name: fmean(values) for name, values in zip(Score._fields, zip(*scores, strict=True), strict=False)}


def score_questions(run: Run, index: Index, questions: Sequence[Question]) -> list[Score]:
    encoder = encoder_for(index.meta.contracts.model, run.settings)
    vectors, scores = encoder.encode_queries([question.query for question in questions]), []
    for question, vector in zip(questions, vectors, strict=True):
        filter = Filter() if question.held is None else access_filter(question.held, run.now)
        rows = [hit.row for hit in rank(index, vector, question.query, filter, _CHUNKS)]
        quote = " ".join((question.quote or "").split()).casefold()
        quoting = {row.document_id for row in rows if quote in " ".join(row.text.split()).casefold()}
        documents = list(dict.fromkeys(row.document_id for row in rows))[:K]
        # Boilerplate and copies hold a probe's words as rightly as the passage that it came from.
        right = question.relevant | quoting if question.probe else question.relevant
        ranks = [at for at, document_id in enumerate(documents, 1) if document_id in right][: len(question.relevant)]
        ideal = sum(1 / math.log2(at + 1) for at in range(1, min(K, len(question.relevant)) + 1))
        scores.append(
            Score(
                recall=len(ranks) / len(question.relevant),
                mrr=1 / ranks[0] if ranks else 0.0,
                ndcg=sum(1 / math.log2(at + 1) for at in ranks) / ideal,
                citation_match=float(any(documents[at - 1] in quoting for at in ranks)),
            )
        )
    return scores
