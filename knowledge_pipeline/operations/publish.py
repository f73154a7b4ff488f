"""The only code that moves the pointer: a list of requirements, then a compare-and-swap."""

import shutil
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.engines.readback import mismatches
from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.judge import judge, unjudged
from knowledge_pipeline.model.clock import is_in_future, utc_now
from knowledge_pipeline.model.errors import PipelineError, ReleaseRefused
from knowledge_pipeline.model.releases import Generation, GenerationKind, Release, ReleaseStep, Verdict
from knowledge_pipeline.model.rows import IndexMeta
from knowledge_pipeline.search.history import history_folder
from knowledge_pipeline.stages.index.build import Draft, build_generation
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.generations import generation_number
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.restrictions import outstanding
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run, steadily


class Obstacle(NamedTuple):
    """Why a candidate is not published."""

    kind: str  # a gate, `rollback`, `model`, `unjudged` or `interval`
    reason: str
    finding: str | None = None  # what `kp approve` records to clear it, if it can
    needs_person: bool = True
    verdict: Verdict | None = None


def rollback_hold(run: Run, collection: str) -> Obstacle | None:
    """A rollback stays in force until a person resumes releases."""
    active = run.active(collection)
    if not active or run.generations(collection).get(active.release).kind != "rollback":
        return None
    finding = f"rollback:{active.release}"
    if Registry.newest(run.store, collection, run.now).approved(finding):
        return None
    return Obstacle("rollback", f"the rollback {active.release} is in force, and holds content releases", finding)


def obstacles(run: Run, collection: str, generation: Generation) -> Iterator[Obstacle]:
    registry, active = Registry.newest(run.store, collection, run.now), run.active(collection)
    if missing := unjudged(run, collection, generation):
        yield Obstacle("unjudged", f"it has no verdict from {', '.join(missing)}", needs_person=False)
    for gate, verdict in run.generations(collection).verdicts(generation).items():
        finding = verdict.finding if verdict.can_be_overridden else None
        if verdict.status == "failed" and gate not in missing and not (finding and registry.approved(finding)):
            yield Obstacle(gate, f"{gate} failed: {verdict.summary}", finding, verdict=verdict)
    if hold := rollback_hold(run, collection):
        yield hold
    if not active:
        return
    old, new = active.manifest.contracts.model, generation.manifest.contracts.model
    finding = f"model:{active.release}:{new.contract}"
    if run.settings.index != "embedded" and old.contract != new.contract and not registry.approved(finding):
        reason = f"the model changes from {old.name} to {new.name}, so clients that send vectors must change too"
        yield Obstacle("model", reason, finding)
    if interval := run.settings.releases.min_interval_seconds:
        published = run.generations(collection).published()
        since = next(
            (at for name, at in published.items() if generation_number(name) >= generation_number(active.release)), None
        )
        if since and not is_in_future(since, utc_now()) and (due := since + timedelta(seconds=interval)) > utc_now():
            yield Obstacle("interval", f"the next release is due at {due:%H:%M:%S} UTC", needs_person=False)


def publish(run: Run, collection: str) -> Generation | None:
    """Releases the waiting candidate, and returns what is then active. None if there is no candidate."""
    with run.store.objects.lock(f"publish-{collection}"):
        if not (generation := candidate(run, collection)):
            return None
        if reasons := [obstacle.reason for obstacle in obstacles(run, collection, generation)]:
            raise ReleaseRefused(f"{generation.generation} is not published: {'; '.join(reasons)}.")
        return release(run, collection, generation)


@steadily
def upkeep_due(run: Run, collection: str) -> bool:
    """Whether the active generation must be narrowed or restored."""
    if not (active := run.active(collection)):
        return False
    if run.engine(collection).active() != active.generation or not _is_readable(run, collection, active):
        return True
    if active.manifest.contracts.denied != run.denied(collection):
        return True
    registry = Registry.newest(run.store, collection, utc_now())
    return bool(outstanding(run.generations(collection), active, registry)) or not _is_recorded(run, collection, active)


def upkeep(run: Run, collection: str, *, wait: bool = False) -> Generation | None:
    """Applies outstanding restrictions to the active generation, or restores it if it is lost.

    It waits for no quality gate and no build. Returns the new active generation, if there is one.
    With `wait` it first lets a release under way finish, which may bring in what has just been restricted.
    """
    if not (wait or upkeep_due(run, collection)):
        return None
    with run.store.objects.lock(f"publish-{collection}"):
        if not (active := run.active(collection)):
            return None
        released = release(run, collection, active)
        return released if released != active else None


def release(run: Run, collection: str, generation: Generation, *, afresh: bool = False) -> Generation:
    """Makes this content active, under today's restrictions. The caller holds the publish lock."""
    engine, releases = run.engine(collection), run.store.releases[collection]
    _catch_up(run, collection)
    previous = engine.active()
    generation = _under_todays_restrictions(run, collection, generation, previous, afresh)
    name = generation.generation

    def record(step: ReleaseStep, name: str = name, previous: str | None = previous) -> None:
        releases.append([Release(generation=name, previous=previous, step=step, at=utc_now(), run_id=run.id)])

    if previous and not _is_recorded(run, collection, was := run.generations(collection).get(previous)):
        record("published", previous, was.parent)  # its publisher died between the swap and the record
    if name != previous:
        record("intended")
        run.store.objects.require_locks()
        if not engine.swap(previous, name):
            record("lost")
            raise PipelineError(f"Another release of {collection} came first, so {name} is not published. Run again.")
        record("published")
        drop_old_generations(run, collection)
    return generation


def _catch_up(run: Run, collection: str) -> None:
    """Builds here what another machine has released. Under a new number, each would put the other behind for ever."""
    engine, active = run.engine(collection), run.active(collection)
    if not (run.store.has_own_index and active and (pointer := engine.active())) or pointer == active.generation:
        return
    manifest = active.manifest
    if manifest.contracts.index == engine.contract:
        entries, content = run.generations(collection).entries(active), Content(run.store, manifest.contracts)
        meta = IndexMeta(active.generation, manifest.contracts, manifest.restrictions)
        engine.build(meta, content.batches(entries.values()))
        if any(mismatches(engine.open(active.generation), content, entries)):
            engine.drop(active.generation)
        else:
            engine.swap(pointer, active.generation)
    # The other machine may have purged what these still hold.
    for name in set(engine.generations()) - {engine.active()}:
        engine.drop(name)
    shutil.rmtree(history_folder(run.settings, collection), ignore_errors=True)


def _under_todays_restrictions(
    run: Run, collection: str, generation: Generation, pointer: str | None, afresh: bool
) -> Generation:
    """Restrictions are applied last, so that however many arrive, they never starve a long build."""
    generations, manifest = run.generations(collection), generation.manifest
    registry = Registry.newest(run.store, collection, utc_now())
    updates = outstanding(generations, generation, registry)
    lost = not _is_readable(run, collection, generation)
    # The pointer only moves forward, and never to a generation that it has already left.
    last = generations.last_published()
    newest = max(generation_number(pointer), generation_number(last.generation if last else None))
    overtaken = generation.generation != pointer and generation_number(generation.generation) <= newest
    if not (updates or lost or overtaken or afresh or manifest.contracts.denied != run.denied(collection)):
        return generation if generation.generation == pointer else _with_parity(run, collection, generation)
    contracts = run.under_todays_engine(collection, manifest.contracts)
    kind: GenerationKind = "restore" if lost or (overtaken and not pointer) else "restriction"
    draft = Draft(
        kind,
        generation,
        updates,
        contracts,
        manifest.content,
        registry.cursor,
        generation.judged_as,
        generation.release,
        afresh or lost,
    )
    return built_and_accepted(run, collection, draft, _with_parity)


def built_and_accepted(
    run: Run, collection: str, draft: Draft, accept: Callable[[Run, str, Generation], Generation]
) -> Generation:
    """A clone inherits its parent's faults, and these releases wait for nobody. So a refused one is built afresh."""
    try:
        return accept(run, collection, build_generation(run, collection, draft))
    except ReleaseRefused, IndexGone:
        return accept(run, collection, build_generation(run, collection, draft._replace(afresh=True)))


def _with_parity(run: Run, collection: str, generation: Generation) -> Generation:
    verdict = run.generations(collection).verdicts(generation).get("acl_parity")
    verdict = verdict or judge(Inspection(run, collection, generation), "acl_parity")[0]
    if verdict.status == "failed":
        first = "".join(f" ({offender.subject} {offender.problem})" for offender in verdict.offenders[:1])
        raise ReleaseRefused(
            f"{generation.generation} is not published: {verdict.summary}{first}. {verdict.next_action}"
        )
    return generation


def _is_readable(run: Run, collection: str, generation: Generation) -> bool:
    try:
        engine = run.engine(collection)
        engine.check(generation.generation) if run.full else engine.open(generation.generation).count()
    except IndexGone:
        return False
    return True


def _is_recorded(run: Run, collection: str, generation: Generation) -> bool:
    last = run.generations(collection).last_published()
    return last is not None and generation_number(last.generation) >= generation_number(generation.generation)


def drop_old_generations(run: Run, collection: str) -> None:
    """Drops old generations from the engine; the tables can rebuild them. The caller holds the publish lock."""
    engine, store = run.engine(collection), run.store
    held = engine.generations()  # listed first: whatever is in it has been declared
    published = list(run.generations(collection).published())
    # The newest candidates may still be under construction or judgement, and need their parents meanwhile.
    slow = pl.col("whole") | pl.col("kind").is_in(["content", "rollback"])  # these are built without the lock
    newest = store.generations[collection].scan().filter(slow).top_k(2, by="seq").collect()
    building = newest.filter(~among("generation", published))
    active = engine.active()
    kept = {active, *published[-run.settings.releases.keep :], *building["generation"], *building["parent"]}
    for name in held:
        if name not in kept:
            engine.drop(name)
