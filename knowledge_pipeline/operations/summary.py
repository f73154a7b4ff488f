"""What a sync did: changes, work and gates."""

from collections import Counter

import polars as pl
from msgspec import Struct

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.releases import Cursor, GateStatus
from knowledge_pipeline.operations.names import departed
from knowledge_pipeline.operations.status import CollectionStatus, collection_status
from knowledge_pipeline.operations.strays import stray_warnings
from knowledge_pipeline.stages.index.stage import built_through
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run


class Outcome(Struct, frozen=True):
    generation: str | None  # the candidate if one waits, else the active one
    published: bool  # whether this sync released that generation
    gates: dict[str, GateStatus]
    active: str | None


class Summary(Struct, frozen=True):
    documents: dict[str, int]
    work: dict[str, int]
    collections: dict[str, Outcome]
    status: dict[str, CollectionStatus]
    errors: list[str]
    seconds: float
    expired: int  # deleted documents that retention has purged


class Tally:
    """Remembers where things stood before a sync."""

    def __init__(self, run: Run, collections: list[str]) -> None:
        self._run = run
        # What a killed or failed sync has registered and not built is counted by the one that finishes it.
        built = {name: built_through(run, name) if run.active(name) else {} for name in collections}
        self._cursors = {name: Cursor(sources, 0, run.now) for name, sources in built.items()}
        self._pointers = {name: run.engine(name).active() for name in collections}
        self._departed = {name: len(departed(run, name)) for name in collections}

    def summary(self, errors: list[str]) -> Summary:
        run, documents = self._run, Counter[str]()
        status = {name: collection_status(run, name) for name in self._cursors}
        for name, state in status.items():
            documents.update(self._changes(name, self._cursors[name]))
            documents.update(deleted=self._departed[name] - len(departed(run, name)))
            documents.update(
                held=sum(finding.path is not None for finding in state.held), quarantined=len(state.quarantined)
            )
            documents.update(excluded=sum(sum(source.excluded.values()) for source in state.sources.values()))
            errors = errors + [
                f"Source {s}: {found.problem}. Nothing was deleted."
                for s, found in state.sources.items()
                if found.problem
            ]
        kinds = ("added", "changed", "renamed", "deleted", "unchanged", "held", "quarantined", "excluded")
        outcomes = {
            name: Outcome(
                state.candidate or state.generation,
                not state.candidate and run.engine(name).active() != self._pointers[name],
                {verdict.gate: verdict.status for verdict in state.verdicts},
                state.generation,
            )
            for name, state in status.items()
        }
        work = {kind: run.work[kind] for kind in ("parsed", "embedded")}
        return Summary(
            {kind: documents[kind] for kind in kinds},
            work,
            outcomes,
            status,
            errors + stray_warnings(run),
            round((utc_now() - run.now).total_seconds(), 3),
            run.work["expired"],
        )

    def _changes(self, collection: str, before: Cursor) -> dict[str, int]:
        """Each source object counts once. One that is held or quarantined counts as that and as nothing else."""
        objects = Registry.newest(self._run.store, collection, self._run.now).objects(pl.col("hold").is_null())
        recent = pl.col("seq") > pl.col("source").replace_strict(before.sources, default=0, return_dtype=pl.Int64)
        change = pl.when(recent & (pl.col("change") != "noted")).then("change").otherwise(pl.lit("unchanged"))
        counted = objects.filter((pl.col("state") == "live") | (recent & (pl.col("state") == "deleted")))
        return dict(counted.group_by(change).len().collect().rows())
