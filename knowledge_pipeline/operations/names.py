"""What follows when the settings rename, move or remove a source, a collection or a tenant."""

import polars as pl

from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.workers.run import Run


def departed(run: Run, collection: str) -> list[Entry]:
    """What the active generation holds from sources that the collection no longer has."""
    active, sources = run.active(collection), run.settings.sources_of(collection)
    if not active or active.manifest.restrictions.sources.keys() <= set(sources):
        return []
    return [entry for entry in run.generations(collection).entries(active).values() if entry.source not in sources]


def sources_ever_of(run: Run, collection: str) -> set[str]:
    return {source for built in run.generations(collection).all() for source in built.manifest.content.sources}


def require_sound_names(run: Run, collection: str) -> None:
    """Decisions belong to a collection, so a change of name could bring back what a person has taken away."""
    active, tenant = run.active(collection), run.settings.collections[collection].tenant
    if active and (before := active.manifest.contracts.tenant) != tenant:
        raise UsageError(
            f"The collection {collection} was built for the tenant {before!r}, and tenants share nothing. "
            f"Put that tenant back, or give the collection of {tenant!r} a new name."
        )
    settled = active.manifest.content.sources.keys() & active.manifest.restrictions.sources.keys() if active else set()
    if not (joining := set(run.settings.sources_of(collection)) - settled):
        return
    repeated = {(d.kind, d.subject) for d in run.store.decisions[collection].current()}
    for partition in run.store.decisions.partitions():
        other = partition.values["collection"]
        lost = [d for d in partition.current(~pl.col("lifted")) if _protects(d) and (d.kind, d.subject) not in repeated]
        if lost and not active and other not in run.settings.collections:
            raise UsageError(
                f"The store has revokes, purges or holds of the collection {other}, which the settings no longer name, "
                f"and {collection} would not obey them. If it is the same collection, put its name back. "
                f"If not, keep an empty [collections.{other}] until {collection} has a release."
            )
        if moved := next(
            (
                d
                for d in lost
                if d.source in joining or (d.pattern and not d.source and joining & sources_ever_of(run, other))
            ),
            None,
        ):
            raise UsageError(
                f"The source {moved.source or min(joining)} has moved from {other} to {collection}, which would not "
                f"obey the {moved.relation or moved.kind.replace('_', ' ')} of {moved.path or moved.pattern}. Move the "
                f"source back, or decide the same again with `--collection {collection}`."
            )
        barred = next((d.principal for d in lost if d.everywhere), None)
        if barred and (came := joining & sources_ever_of(run, other)):
            raise UsageError(
                f"The source {min(came)} has moved from {other} to {collection}, which would not obey the revoke of "
                f"{barred} everywhere. Move the source back, or run `kp revoke --principal {barred}` again."
            )


def _protects(decision: Decision) -> bool:
    return decision.kind in ("revoke", "purge", "legal_hold") or decision.relation == "suppress"
