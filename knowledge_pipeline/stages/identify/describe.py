"""Works out a file's access and metadata from the source's settings, its rules and its sidecar."""

import re
from copy import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec.structs import asdict, fields

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.metadata import Metadata, Sidecar, read_sidecar, sidecar_of
from knowledge_pipeline.model.records import Snapshot, Statement
from knowledge_pipeline.settings import Rule, SourceSettings, matches

DEFAULT_ALLOW, SIDECAR, STATED = "default", "sidecar", "access from the source or an event"


class Description(NamedTuple):
    access: Access
    basis: tuple[str, ...]  # what the access rests on
    metadata: Metadata
    business_id: str | None
    problem: str | None = None  # why its access cannot be known


def describe(source: SourceSettings, snapshot: Snapshot, timezone: str) -> Description:
    try:
        own = _sidecar(source, snapshot, timezone)
        sidecar = _with_statement(own, snapshot.statement, timezone) if snapshot.statement else own
    except ValueError as error:
        return Description(Access(), (SIDECAR,), Metadata(), None, str(error))
    rules = [rule for rule in source.rules if matches(snapshot.path, [rule.match])]
    layers: list[Rule | Sidecar] = [*rules, *([sidecar] if sidecar else [])]
    allows = [layer.allow for layer in layers if layer.allow is not None]
    denies = [principal for layer in layers for principal in layer.deny]
    basis = [
        *([] if allows else [DEFAULT_ALLOW]),
        *(f"rule {rule.match}" for rule in rules if rule.allow is not None or rule.deny),
        *([SIDECAR] if own and (own.allow is not None or own.deny) else []),
        *([STATED] if snapshot.statement and snapshot.statement.metadata.keys() & {"allow", "deny"} else []),
    ]
    values: dict[str, Any] = {}
    business_id = None
    if source.version_pattern and (named := re.search(source.version_pattern, snapshot.path)):
        business_id, values["revision"] = named["id"] or None, named["revision"] or None
    for layer in layers:
        given = {k: v for k, v in asdict(layer).items() if v and k in Metadata.__struct_fields__}
        if "url" in given and layer is not sidecar:
            given["url"] = _fill(given["url"], snapshot.path)
        given["tags"] = tuple(dict.fromkeys((*values.get("tags", ()), *layer.tags)))
        given["fields"] = {**values.get("fields", {}), **layer.fields}
        values |= given
    access = Access.of(allows[-1] if allows else source.allow, (*source.deny, *denies))
    return Description(access, tuple(basis), Metadata(**values), (sidecar and sidecar.id) or business_id)


def _sidecar(source: SourceSettings, snapshot: Snapshot, timezone: str) -> Sidecar | None:
    if snapshot.sidecar is None and not snapshot.sidecar_error:
        if source.require_sidecar and not (snapshot.statement and "allow" in snapshot.statement.metadata):
            event = "send an event with its `allow`"
            remedy = (
                event
                if source.events_only
                else f"add {snapshot.path}.metadata.json" + f", or {event}" * bool(source.inbox)
            )
            raise ValueError(f"This source requires a sidecar: {remedy}.")
        return None
    try:
        if snapshot.sidecar_error:
            raise ValueError(snapshot.sidecar_error)
        return read_sidecar(snapshot.sidecar or "", timezone)
    except ValueError as error:
        raise ValueError(
            f"Its sidecar is unusable: {str(error).rstrip('.')}. It is hidden until that is fixed."
        ) from None


def _with_statement(sidecar: Sidecar | None, statement: Statement, timezone: str) -> Sidecar:
    """The source's word goes over the sidecar's, but for access: neither knows when the other was last narrowed."""
    try:
        if statement.error:
            raise ValueError(statement.error)
        stated = sidecar_of(statement.metadata, timezone)
    except ValueError as error:
        cause = str(error).rstrip(".")
        raise ValueError(f"Its access is unknown: {cause}. It is hidden until that is sent again, corrected.") from None
    if not sidecar:
        return stated
    given = {f.name: getattr(stated, f.name) for f in fields(Sidecar) if f.encode_name in statement.metadata}
    if sidecar.allow is not None and stated.allow is not None:
        given["allow"] = Access.of(sidecar.allow).narrowed_to(Access.of(stated.allow)).allow
    return replace(sidecar, **{**given, "deny": sidecar.deny + stated.deny})


def _fill(template: str, path: str) -> str:
    file = PurePosixPath(path)
    parts = {"path": path, "page": str(file.with_suffix("")), "name": file.name, "stem": file.stem}
    return re.sub(r"\{(path|page|name|stem)\}", lambda name: quote(parts[name[1]]), template)
