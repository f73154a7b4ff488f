"""Puts earlier content back, as a new generation under today's restrictions and tombstones."""

from collections.abc import Mapping
from copy import replace

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.force import has_ended, has_started, restricted
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Entry, Generation
from knowledge_pipeline.operations.generations import incomplete, purged_documents
from knowledge_pipeline.operations.publish import built_and_accepted, release
from knowledge_pipeline.stages.index.build import Draft
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run


def rollback(run: Run, collection: str, name: str | None = None) -> tuple[Generation, Generation]:
    """Returns the content generation that is back, and the new active one. Content releases are then held."""
    if not run.active(collection):
        raise UsageError(f"{collection} has no release to roll back.")
    # Only the swap takes the publish lock, so that restrictions are released while this builds.
    with run.store.objects.lock(f"rollback-{collection}"):
        generations, active = run.generations(collection), run.active(collection)
        assert active
        target = _target(run, collection, active, name)
        registry = Registry.newest(run.store, collection, utc_now())
        held, wanted = generations.entries(active), _restorable(run, collection, target, registry)
        updates = {key: wanted.get(key) for key in {*held, *wanted} if wanted.get(key) != held.get(key)}
        contracts = run.under_todays_engine(collection, target.manifest.contracts)
        draft = Draft(
            "rollback", active, updates, contracts, target.manifest.content, registry.cursor, target.generation
        )
        return target, built_and_accepted(run, collection, draft, _release)


def _release(run: Run, collection: str, built: Generation) -> Generation:
    """It also replaces content that was released while it was built: the target is what the person chose."""
    with run.store.objects.lock(f"publish-{collection}"):
        return release(run, collection, built)


def _target(run: Run, collection: str, active: Generation, name: str | None) -> Generation:
    """By default, what served when the active content was built. So each further rollback goes one step back."""
    generations = run.generations(collection)
    name = name or generations.get(active.judged_as).parent
    if name is None:
        raise UsageError(f"{collection} serves its first content release, so there is nothing to go back to.")
    named = generations.get(name)
    released = run.store.generations[collection].scan().filter(among("generation", set(generations.published())))
    if named.judged_as not in released.select("judged_as").collect().to_series():
        raise UsageError(f"{named.generation} was never released, so it cannot be rolled back to.")
    if named.judged_as == active.judged_as:
        raise UsageError(f"The content of {named.generation} already serves. `kp generations` lists the others.")
    if named.manifest.contracts.tenant != run.settings.collections[collection].tenant:
        raise UsageError(f"{named.generation} belongs to the tenant {named.manifest.contracts.tenant}.")
    return generations.get(named.judged_as)


def _restorable(run: Run, collection: str, target: Generation, registry: Registry) -> dict[str, Entry]:
    holdings = run.generations(collection).holdings(target)
    allowed = as_allowed({key: row.entry for key, row in holdings.items() if row.entry}, registry)
    lacking = incomplete(run, target, {key: holdings[key] for key in allowed})
    if lost := lacking - purged_documents(run, collection):
        raise PipelineError(
            f"The tables no longer hold the text of {len(lost):,} of the documents of {target.generation}, such as "
            f"{allowed[min(lost)].path}, so it cannot be restored. Nothing was changed. Choose a later generation."
        )
    return {key: entry for key, entry in allowed.items() if key not in lacking}


def as_allowed(entries: Mapping[str, Entry], registry: Registry) -> dict[str, Entry]:
    """Earlier entries under the registry's access, less what has been deleted, revoked or withdrawn since.

    A superseded version also keeps the access and status that it last had itself: opening a document after taking
    a secret out of it must not open the revision that held the secret.
    """
    history = registry.history().filter(among("document_id", set(entries))).sort("seq").collect()
    last = {
        (row.source_object_id, version.document_version_id): version
        for row in from_frame(Registration, history)
        for version in row.versions
    }
    rows, now, allowed = registry.documents(entries), registry.cursor.at, {}
    for document_id, entry in entries.items():
        own = last.get((entry.source_object_id, entry.version.document_version_id))
        if not own or not has_started(own, now) or has_ended(own, now):
            continue
        end = min(filter(None, (entry.expires_at, own.metadata.valid_to)), default=None)
        earlier = replace(entry, access=own.access, expires_at=end)
        if kept := restricted(earlier, rows[document_id], registry.revocations, now):
            allowed[document_id] = kept
    return allowed
