"""The retrieval gate's comparison, query by query."""

from msgspec import Struct

from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.retrieval.gate import compare
from knowledge_pipeline.gates.retrieval.questions import GoldWarning
from knowledge_pipeline.gates.retrieval.scores import mean_scores
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.workers.run import Run


class QueryResult(Struct, frozen=True):
    query: str
    relevant: list[str]  # paths
    scores: dict[str, float]
    active_scores: dict[str, float] | None


class Evaluation(Struct, frozen=True, kw_only=True):
    generation: str
    active: str | None  # what it is compared with
    questions: str  # `gold` or `probes`
    scores: dict[str, float]
    active_scores: dict[str, float] | None
    queries: list[QueryResult]  # the worst first
    unknown: list[str]
    warnings: list[GoldWarning]


def evaluate(run: Run, collection: str) -> Evaluation:
    """Of the waiting candidate against the active generation, or of the active one alone."""
    if not (generation := candidate(run, collection) or run.active(collection)):
        raise PipelineError(f"The collection {collection} has no release to measure. Run `kp sync`.")
    seen = Inspection(run, collection, generation)
    questions, scores, baseline, unknown, warnings = compare(seen)
    entries = seen.generations.entries(generation, {key for question in questions for key in question.relevant})
    order = sorted(
        range(len(scores)), key=lambda at: (sum(scores[at]) - sum((baseline or scores)[at]), sum(scores[at]))
    )
    return Evaluation(
        generation=generation.generation,
        active=seen.active.generation if baseline and seen.active else None,
        questions="gold" if seen.settings.gold else "probes",
        scores=mean_scores(scores),
        active_scores=mean_scores(baseline) if baseline else None,
        queries=[
            QueryResult(
                questions[at].query,
                sorted(entries[key].path for key in questions[at].relevant),
                scores[at]._asdict(),
                baseline[at]._asdict() if baseline else None,
            )
            for at in order
        ],
        unknown=unknown,
        warnings=warnings,
    )
