"""The five gates as asset checks. They show the verdicts; `publish` reads them from their own table."""

import dagster as dg

from knowledge_pipeline.defs.resources import Pipeline
from knowledge_pipeline.gates.judge import CHECKS, judge, unjudged
from knowledge_pipeline.stages.index.stage import candidate

_DESCRIPTIONS = {
    "completeness": "Each listed document is in the index, or is left out for a recorded reason.",
    "structure": "Chunks, tables, vectors and citations are well formed.",
    "acl_parity": "The index admits exactly those whom the registry admits.",
    "retrieval": "Search is no worse than in the active generation.",
    "freshness": "The candidate moves the index forward and leaves out nothing overdue.",
}


def gate_checks(pipeline: Pipeline, generations: dg.AssetsDefinition) -> list[dg.AssetChecksDefinition]:
    return [_check(pipeline, generations, gate) for gate in CHECKS]


def _check(pipeline: Pipeline, generations: dg.AssetsDefinition, gate: str) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=generations, name=gate, description=_DESCRIPTIONS[gate], partitions_def=generations.partitions_def
    )
    def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        run, collection = pipeline.run(context.run), context.partition_key
        waiting = candidate(run, collection)
        if waiting and gate in unjudged(run, collection, waiting):
            with run.progress(f"Checking {gate}", None):
                judge(pipeline.inspection(run, collection, waiting), gate)
        shown = waiting or run.active(collection)
        if not (shown and (verdict := run.generations(collection).verdicts(shown).get(gate))):
            return dg.AssetCheckResult(
                passed=False, severity=dg.AssetCheckSeverity.WARN, description="There is no generation yet."
            )
        return dg.AssetCheckResult(
            passed=verdict.status == "passed",
            severity=dg.AssetCheckSeverity.ERROR if verdict.status == "failed" else dg.AssetCheckSeverity.WARN,
            description=f"{verdict.summary}. {verdict.next_action}".strip(),
            metadata={
                "generation": verdict.generation,
                "documents": [f"{offender.subject}: {offender.problem}" for offender in verdict.offenders],
                **{f"metric/{name}": value for name, value in verdict.metrics.items()},
            },
        )

    return check
