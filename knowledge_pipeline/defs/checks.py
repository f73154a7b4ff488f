"""The five gates as asset checks. They show the verdicts; `publish` reads them from their own table."""

from collections.abc import Iterator

import dagster as dg
import msgspec

from knowledge_pipeline.defs.metadata import as_table
from knowledge_pipeline.defs.resources import Pipeline
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.judge import CHECKS, judge, unjudged
from knowledge_pipeline.model.releases import Verdict
from knowledge_pipeline.operations.publish import drop_old_generations
from knowledge_pipeline.stages.index.stage import candidate

_DESCRIPTIONS = {
    "completeness": "Each listed document is in the index, or is left out for a recorded reason.",
    "structure": "Chunks, tables, vectors and citations are well formed.",
    "acl_parity": "The index admits exactly those whom the registry admits.",
    "retrieval": "Search is no worse than in the active generation.",
    "freshness": "The candidate moves the index forward and leaves out nothing overdue.",
}


def gate_checks(pipeline: Pipeline, generations: dg.AssetsDefinition) -> dg.AssetChecksDefinition:
    """One step for all five: they read the index back once, and Dagster records fewer events."""
    specs = [
        dg.AssetCheckSpec(
            gate,
            asset=generations.key,
            description=f"{_DESCRIPTIONS[gate]} A failure holds the release.",
            partitions_def=generations.partitions_def,
        )
        for gate in CHECKS
    ]

    @dg.multi_asset_check(
        name=pipeline.name("gates"), specs=specs, can_subset=True, required_resource_keys=set(pipeline.resources)
    )
    def gates(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        if not context.has_partition_key:  # "Execute all" in the UI; Dagster could record no result of that run
            raise dg.Failure("The gates judge one collection. Materialize `index_generations` for it to run them.")
        collection, selected = context.partition_key, {key.name for key in context.selected_asset_check_keys}
        with pipeline.step(context) as run:
            if waiting := candidate(run, collection):
                expectations.warm_up()  # the checks may be run alone
                due = [gate for gate in unjudged(run, collection, waiting) if gate in selected]
                judge(Inspection(run, collection, waiting), *due)
            if waiting and not pipeline.lent:  # while releases are blocked, nothing else drops overtaken candidates
                with run.store.objects.lock(f"publish-{collection}"):
                    drop_old_generations(run, collection)
            shown = waiting or run.active(collection)
            verdicts = run.generations(collection).verdicts(shown) if shown else {}
        yield from (_result(gate, verdicts.get(gate)) for gate in CHECKS if gate in selected)

    return gates


def _result(gate: str, verdict: Verdict | None) -> dg.AssetCheckResult:
    if not verdict:
        warning = dg.AssetCheckSeverity.WARN
        return dg.AssetCheckResult(check_name=gate, passed=False, severity=warning, description="No generation yet.")
    return dg.AssetCheckResult(
        check_name=gate,
        passed=verdict.status == "passed",
        severity=dg.AssetCheckSeverity.ERROR if verdict.status == "failed" else dg.AssetCheckSeverity.WARN,
        description=f"{verdict.summary}. {verdict.next_action}".strip(),
        metadata={
            "generation": verdict.generation,
            **({"documents": as_table(list(msgspec.to_builtins(verdict.offenders)))} if verdict.offenders else {}),
            **{f"metric/{name}": value for name, value in verdict.metrics.items()},
        },
    )
