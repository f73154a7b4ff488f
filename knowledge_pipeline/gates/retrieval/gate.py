"""Compares the candidate's answers with the active generation's."""

from typing import NamedTuple

from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.gates.retrieval.questions import GoldWarning, Question, gold_questions, probe_questions
from knowledge_pipeline.gates.retrieval.scores import K, Score, mean_scores, score_questions
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.releases import Offender
from knowledge_pipeline.model.words import count

_MIN_COSINE = 0.98
_MIN_PROBE_RECALL = 0.5
_MIN_LOST_PROBES = 4  # probes are few and random, so a small change in them is noise
_WARNINGS_SHOWN = 5
_OVERRIDE = "`kp eval` shows the queries. Fix the documents or the gold file, or run `kp approve --reason ...`."


class Comparison(NamedTuple):
    questions: list[Question]
    scores: list[Score]
    baseline: list[Score] | None  # of the active generation, if there is another one that can be read
    unknown: list[str]  # names in the gold file that no document has had
    warnings: list[GoldWarning]


def compare(seen: Inspection) -> Comparison:
    questions, unknown, warnings = gold_questions(seen) if seen.settings.gold else (probe_questions(seen), [], [])
    scores, baseline = score_questions(seen, seen.index, questions), None
    if seen.active and seen.active != seen.generation:
        # Only a question that falls short now can have got worse; but for gold, gains may offset losses.
        asked = [at for at, score in enumerate(scores) if seen.settings.gold or score.recall < 1]
        try:
            index = seen.run.engine(seen.collection).open(seen.active.generation)
            before = dict(zip(asked, score_questions(seen, index, [questions[at] for at in asked]), strict=True))
            baseline = [before.get(at, score) for at, score in enumerate(scores)]
        except PipelineError:  # its index or its model is gone, and this candidate may be what mends that
            baseline = None
    return Comparison(questions, scores, baseline, unknown, warnings)


def retrieval(seen: Inspection) -> Judgement:
    if foreign := _foreign_vectors(seen):
        advice = "The vectors come from another model. Check [encoder], then run `kp reembed` and `kp sync --full`."
        return Judgement("failed", "queries would not fit the index", advice, foreign)
    questions, scores, baseline, unknown, warnings = compare(seen)
    mistakes = [
        *(Offender(name, "is in the gold file, and no document has had that path or id") for name in unknown),
        *(Offender(f"{seen.settings.gold}, line {warning.line}", warning.problem) for warning in warnings),
    ]
    advice = "Correct the gold file. `kp eval` lists its mistakes." if mistakes else ""
    noted = _noted(seen, warnings)
    if not questions:
        summary = f"there is no question to ask{noted}"
        return Judgement("warned" if seen.settings.gold else "passed", summary, advice, mistakes)
    now, before = mean_scores(scores), mean_scores(baseline or scores)
    metrics = {**now, **({f"active_{name}": value for name, value in before.items()} if baseline else {})}
    worse = [
        at for at, score in enumerate(scores) if baseline and any(map(float.__lt__, score, baseline[at], strict=True))
    ]
    if seen.settings.gold:
        asked = count(len(questions), "gold query", "gold queries")
        summary = f"recall@{K} {now['recall']:.2f}, nDCG {now['ndcg']:.2f} on {asked}"
        fallen = [name for name in now if before[name] - now[name] > seen.settings.gates.retrieval_tolerance + 1e-9]
    else:
        summary = f"recall@{K} {now['recall']:.2f} on {count(len(questions), 'probe')} from the corpus (no gold file)"
        missed = [at for at, score in enumerate(scores) if not score.recall]
        worse = missed if now["recall"] < _MIN_PROBE_RECALL and not baseline else worse
        fallen = ["recall"] if len(worse) >= _MIN_LOST_PROBES else []
    if fallen:
        falls = ", ".join(f"{name} fell from {before[name]:.2f} to {now[name]:.2f}" for name in fallen)
        summary = falls if baseline else summary
        return Judgement("failed", summary + noted, _OVERRIDE, _named(seen, questions, worse), metrics)
    return Judgement("warned" if mistakes else "passed", summary + noted, advice, mistakes, metrics)


def _noted(seen: Inspection, warnings: list[GoldWarning]) -> str:
    """For the summary, which is all that a sync shows of a gate that blocks nothing."""
    notes = [f"{seen.settings.gold}, line {warning.line} {warning.problem}" for warning in warnings[:_WARNINGS_SHOWN]]
    if more := len(warnings) - len(notes):
        notes.append(f"`kp eval` lists {more:,} more")
    return "".join(f"; {note}" for note in notes)


def _named(seen: Inspection, questions: list[Question], worse: list[int]) -> list[Offender]:
    """A probe is a document's own text, which may be restricted, so only gold queries are shown."""
    entries = seen.generations.entries(seen.generation, {d for at in worse for d in questions[at].relevant})
    return [
        Offender(entries[d].path, "is not found by its own words" if q.probe else f"answers {q.query!r} less well")
        for q in (questions[at] for at in worse)
        for d in sorted(q.relevant)
    ]


def _foreign_vectors(seen: Inspection) -> list[Offender]:
    """Encodes a few chunks again, with the model that will encode the queries."""
    changed = [entry for entry in seen.changed.values() if entry and entry.version.characters]
    entries = seen.random().sample(changed, min(3, len(changed)))
    chunks = {
        own[0].document_id: min(own, key=lambda chunk: chunk.tokens) for own in seen.content.chunks(entries).values()
    }
    encoder = encoder_for(seen.generation.manifest.contracts.model, seen.run.settings)
    fresh = encoder.encode_documents([chunk.prefix + chunk.text for chunk in chunks.values()])
    cosines = (fresh * seen.content.vectors([chunk.input_digest for chunk in chunks.values()])).sum(axis=1)
    paths = {entry.document_id: entry.path for entry in entries}
    return [
        Offender(paths[document_id], "has a vector that its model does not give")
        for document_id, cosine in zip(chunks, cosines, strict=True)
        if not cosine >= _MIN_COSINE
    ]
