"""Takes access away at once, whatever the sources say and whatever blocks releases."""

from typing import NamedTuple

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import require_one_name
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.revocations import Subject
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.operations.deciding import decision, lifted
from knowledge_pipeline.operations.publish import upkeep
from knowledge_pipeline.operations.strays import stray_warnings
from knowledge_pipeline.operations.subjects import find_with_place, source_and_path
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run


class Revoked(NamedTuple):
    decisions: list[Decision]
    generation: str | None  # the restrict-only generation that it led to, if one was needed


def _checked(name: str | None, principal: str | None) -> str | None:
    """The principal as readers compare it. An empty argument is most likely a script's unset variable."""
    given = [argument for argument in (name, principal) if argument is not None]
    if not given or not all(argument.strip() for argument in given):
        raise UsageError("Name a document, a principal with --principal, or both. Neither may be empty.")
    try:
        return principal and require_one_name(normalize(principal).strip())
    except ValueError as error:
        raise UsageError(f"{error}, with one `kp revoke` for each.") from None


def revoke(run: Run, collection: str, name: str | None, principal: str | None, reason: str = "") -> Revoked:
    """Revokes the named documents, a principal on them, or with no name a principal everywhere."""
    principal = _checked(name, principal)
    rows = [decision("revoke", f"everywhere:{principal}", reason, principal=principal)]
    if name:
        registry = Registry.newest(run.store, collection, run.now)
        objects, place = find_with_place(registry, name)
        rows = _of_objects(registry, objects, principal, reason)
        if place:
            rows.append(decision("revoke", ids.digest(place, principal), reason, principal=principal, **place))
    run.store.create()
    run.store.decisions[collection].append(rows)  # readers obey it from here on
    try:
        released = upkeep(run, collection, wait=True)
    except PipelineError as error:
        raise PipelineError(
            f"The revoke is recorded and our readers obey it, but the index itself lacks it: {error}"
        ) from error
    return Revoked(rows, released.generation if released else None)


def _of_objects(registry: Registry, objects: list[Registration], principal: str | None, reason: str) -> list[Decision]:
    """One for each content that each object has had."""
    today = {row.source_object_id: row for row in objects}
    history = registry.history().filter(among("source_object_id", set(today))).sort("seq").collect()
    contents: dict[tuple[str, str | None], str | None] = {}
    for row in from_frame(Registration, history):
        contents.setdefault((row.source_object_id, row.raw_digest), None)
        contents |= {(row.source_object_id, own.raw_digest): own.text_digest for own in row.versions}
    return [
        decision(
            "revoke",
            ids.digest(key, today[key].path, digest, principal),
            reason,
            principal=principal,
            document_id=today[key].document_id,
            source_object_id=key,
            source=today[key].source,
            path=today[key].path,
            raw_digest=None if text == ids.NO_TEXT else digest,  # all empty files have the same
            text_digest=None if text == ids.NO_TEXT else text,
        )
        for (key, digest), text in contents.items()
    ]


def lift(run: Run, collection: str, name: str | None, principal: str | None, reason: str = "") -> list[Decision]:
    """Undoes what the same arguments revoked. A document's readers return with the next content release."""
    principal, registry = _checked(name, principal), Registry.newest(run.store, collection, run.now)

    def is_theirs(d: Decision) -> bool:
        return d.kind == "revoke" and not d.lifted and (d.principal or "").casefold() == (principal or "").casefold()

    standing = list(filter(is_theirs, registry.decisions))
    if not name:
        run.store.decisions[collection].append(rows := [lifted(d, reason) for d in standing if d.everywhere])
        upkeep(run, collection)
        return rows
    source, path = source_and_path(registry, name)
    found = {d.subject: d for d in standing if d.pattern == path.rstrip("/") and source in (None, d.source)}
    made_with = {d.seq for d in found.values()}  # its documents may have moved since
    found |= {d.subject: d for d in standing if d.seq in made_with}
    try:
        objects, _ = find_with_place(registry, name)
    except UsageError:
        if not found:
            raise
        objects = []
    exempt = []
    for row in objects:
        contents = [(row.raw_digest, None), *((own.raw_digest, own.text_digest) for own in row.versions)]
        for content in contents:
            subject = Subject(row.document_id, row.source_object_id, row.source, row.path, *content)
            binding = list(filter(is_theirs, registry.revocations.binding(subject)))
            found |= {d.subject: d for d in binding if not d.pattern}
            exempt += [(row, d.principal) for d in binding if d.pattern and d.subject not in found][:1]
    rows = [lifted(d, reason) for d in found.values()]
    rows += (lifted(d, reason) for row, own in exempt for d in _of_objects(registry, [row], own, reason))
    run.store.decisions[collection].append(rows := list({d.subject: d for d in rows}.values()))
    return rows


def out_of_reach(run: Run) -> list[str]:
    return [f"The revoke is not complete. {warning}" for warning in stray_warnings(run)]
