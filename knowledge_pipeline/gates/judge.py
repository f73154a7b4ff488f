"""Runs gates and stores their verdicts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.gates.acl_parity import acl_parity
from knowledge_pipeline.gates.completeness import completeness
from knowledge_pipeline.gates.freshness import freshness
from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.gates.retrieval.gate import retrieval
from knowledge_pipeline.gates.structure import structure
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.releases import Generation, Offender, Verdict
from knowledge_pipeline.workers.run import Run

CHECKS: dict[str, Callable[[Inspection], Judgement]] = {
    gate.__name__: gate for gate in (completeness, structure, acl_parity, retrieval, freshness)
}
MAX_OFFENDERS = 200


def gate_contract(run: Run, collection: str) -> str:
    """The gates' settings and files. When they change, a waiting candidate is judged again."""
    return ids.settings_digest(run.settings.collections[collection], run.check_files(collection))


def unjudged(run: Run, collection: str, generation: Generation) -> list[str]:
    verdicts, contract = run.generations(collection).verdicts(generation), gate_contract(run, collection)
    return [gate for gate in CHECKS if gate not in verdicts or verdicts[gate].contract != contract]


def judge(seen: Inspection, *gates: str) -> list[Verdict]:
    """Retrieval mostly waits for the model and the engine, so it runs beside the others."""
    in_turn = sorted((gate for gate in gates if gate != "retrieval"), key="structure".__eq__)  # it loads slowly
    with seen.run.progress(f"Checking {seen.generation.generation}", None), ThreadPoolExecutor(1) as pool:
        beside = [pool.submit(_verdict, seen, gate) for gate in gates if gate not in in_turn]
        verdicts = [_verdict(seen, gate) for gate in in_turn] + [future.result() for future in beside]
    seen.run.store.verdicts[seen.collection].append(verdicts)
    return verdicts


def _verdict(seen: Inspection, gate: str) -> Verdict:
    try:
        with seen.run.store.steady():
            judgement = CHECKS[gate](seen)
    except IndexGone as error:
        judgement = Judgement(
            "failed",
            "the index cannot be read",
            "Run `kp sync --full`.",
            [Offender(seen.generation.generation, str(error))],
            seen.fault_metrics(1),
        )
    if judgement.metrics.get("misread"):
        judgement = judgement._replace(next_action="Run `kp sync --full`, which builds afresh. No override applies.")
    offenders = list(dict.fromkeys(judgement.offenders))
    return Verdict(
        generation=seen.generation.generation,
        gate=gate,
        status=judgement.status,
        summary=judgement.summary,
        next_action=judgement.next_action,
        offenders=tuple(offenders[:MAX_OFFENDERS]),
        metrics={**{name: float(value) for name, value in judgement.metrics.items()}, "offenders": len(offenders)},
        finding=f"{gate}:{_finding(seen, offenders)}",
        contract=gate_contract(seen.run, seen.collection),
        checked_at=utc_now(),
        run_id=seen.run.id,
    )


def _finding(seen: Inspection, offenders: list[Offender]) -> str:
    """The same faults in the same revisions, against the same release. An override covers that and no more."""
    named = {offender.subject for offender in offenders}
    revisions = (
        sorted(e.version.representation_id for e in seen.changed.values() if e and e.path in named) if named else []
    )
    faults = sorted((offender.subject, offender.problem) for offender in offenders)
    return ids.digest(seen.generation.based_on, faults, revisions)
