"""Puts earlier content back, as a new generation under today's restrictions and tombstones."""

from msgspec.structs import replace

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.force import restricted
from knowledge_pipeline.model.releases import Entry, Generation
from knowledge_pipeline.operations.publish import release
from knowledge_pipeline.stages.index.build import Draft, build_generation
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run


def rollback(run: Run, collection: str, name: str | None = None) -> tuple[Generation, Generation]:
    """Returns the generation whose content is back, and the new active one. Content releases are then held."""
    if not run.active(collection):
        raise UsageError(f"{collection} has no release to roll back.")
    with run.store.objects.lock(f"publish-{collection}"):
        generations, active = run.generations(collection), run.active(collection)
        assert active
        target = _target(run, collection, active, name)
        registry = Registry.newest(run.store, collection, utc_now())
        held, wanted = generations.entries(active), _as_allowed_today(generations.entries(target), registry)
        updates = {key: wanted.get(key) for key in {*held, *wanted} if wanted.get(key) != held.get(key)}
        contracts = replace(target.manifest.contracts, index=run.engine(collection).contract)
        draft = Draft(
            "rollback", active, updates, contracts, target.manifest.content, registry.cursor, target.judged_as
        )
        return target, release(run, collection, build_generation(run, collection, draft))


def _target(run: Run, collection: str, active: Generation, name: str | None) -> Generation:
    generations = run.generations(collection)
    if name is None:
        before = generations.get(active.judged_as).parent
        if before is None:
            raise UsageError(f"{collection} serves its first content release, so there is nothing to go back to.")
        target = generations.get(before)
    else:
        target = generations.get(name)
        published = [r.generation for r in generations.releases() if r.step == "published"]
        if target.judged_as not in {
            generation.judged_as for generation in generations.all() if generation.generation in published
        }:
            raise UsageError(f"{target.generation} was never released, so it cannot be rolled back to.")
    if target.manifest.contracts.tenant != run.settings.collections[collection].tenant:
        raise UsageError(f"{target.generation} belongs to the tenant {target.manifest.contracts.tenant}.")
    return target


def _as_allowed_today(entries: dict[str, Entry], registry: Registry) -> dict[str, Entry]:
    """A version that is still in force has today's access. An older one gains nothing that it did not have."""
    rows, (served, _) = registry.documents(entries), registry.served(entries)
    allowed = {}
    for document_id, entry in entries.items():
        today = served.get(document_id)
        if today and today.version.document_version_id == entry.version.document_version_id:
            entry = replace(entry, access=today.access)
        if kept := restricted(entry, rows[document_id], registry.revocations, registry.cursor.at):
            allowed[document_id] = kept
    return allowed
