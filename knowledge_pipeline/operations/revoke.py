"""Takes access away at once, whatever the sources say and whatever blocks releases."""

from typing import NamedTuple

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.operations.decisions import decision, lifted
from knowledge_pipeline.operations.publish import upkeep
from knowledge_pipeline.operations.subjects import find_objects
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run


class Revoked(NamedTuple):
    decisions: list[Decision]
    generation: str | None  # the restrict-only generation that it led to, if one was needed


def _checked(name: str | None, principal: str | None) -> str | None:
    """The principal as readers compare it. An empty argument is most likely a script's unset variable."""
    given = [argument for argument in (name, principal) if argument is not None]
    if not given or not all(argument.strip() for argument in given):
        raise UsageError("Name a document, a principal with --principal, or both. Neither may be empty.")
    return principal and normalize(principal).strip()


def revoke(run: Run, collection: str, name: str | None, principal: str | None, reason: str = "") -> Revoked:
    """Revokes the named documents, a principal on them, or with no name a principal everywhere."""
    principal = _checked(name, principal)
    rows = [decision("revoke", f"everywhere:{principal}", reason, principal=principal)]
    if name:
        objects = find_objects(Registry.newest(run.store, collection, run.now), name, globs=True)
        rows = [
            decision(
                "revoke",
                ids.digest(row.source_object_id, row.path, digest, principal),
                reason,
                principal=principal,
                document_id=row.document_id,
                source_object_id=row.source_object_id,
                source=row.source,
                path=row.path,
                raw_digest=digest,
            )
            for row in objects
            for digest in {row.raw_digest, *(v.raw_digest for v in (row.version, row.standby) if v)}
        ]
    run.store.create()
    run.store.decisions[collection].append(rows)  # readers obey it from here on
    try:
        released = upkeep(run, collection, wait=True)
    except PipelineError as error:
        raise PipelineError(
            f"The revoke is recorded and our readers obey it, but the index itself lacks it: {error}"
        ) from error
    return Revoked(rows, released.generation if released else None)


def lift(run: Run, collection: str, name: str | None, principal: str | None, reason: str = "") -> list[Decision]:
    """Undoes what the same arguments revoked. Access returns with the next content release."""
    principal, registry = _checked(name, principal), Registry.newest(run.store, collection, run.now)
    objects = find_objects(registry, name, globs=True) if name else []
    bindings = {b for row in objects for b in (row.document_id, (row.source, row.path), row.raw_digest) if b}
    rows = [
        lifted(d, reason)
        for d in registry.decisions
        if d.kind == "revoke" and not d.lifted and d.principal == principal
        if (not bindings.isdisjoint((d.document_id, (d.source, d.path), d.raw_digest)) if name else not d.document_id)
    ]
    run.store.decisions[collection].append(rows)
    return rows
