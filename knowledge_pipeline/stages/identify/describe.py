"""Works out a file's access and metadata from the source's settings, its rules and its sidecar."""

import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec.structs import asdict

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.metadata import Metadata, Sidecar, read_sidecar
from knowledge_pipeline.model.records import Snapshot
from knowledge_pipeline.settings import Rule, SourceSettings, matches

DEFAULT_ALLOW, SIDECAR = "default", "sidecar"


class Description(NamedTuple):
    access: Access
    basis: tuple[str, ...]  # what the access rests on
    metadata: Metadata
    business_id: str | None
    problem: str | None = None  # why its access cannot be known


def describe(source: SourceSettings, snapshot: Snapshot, timezone: str) -> Description:
    try:
        sidecar = _sidecar(source, snapshot, timezone)
    except ValueError as error:
        return Description(Access(), (SIDECAR,), Metadata(), None, str(error))
    rules = [rule for rule in source.rules if matches(snapshot.path, [rule.match])]
    layers: list[Rule | Sidecar] = [*rules, *([sidecar] if sidecar else [])]
    allows = [layer.allow for layer in layers if layer.allow is not None]
    denies = [principal for layer in layers for principal in layer.deny]
    basis = [
        *([] if allows else [DEFAULT_ALLOW]),
        *(f"rule {rule.match}" for rule in rules if rule.allow is not None or rule.deny),
        *([SIDECAR] if sidecar and (sidecar.allow is not None or sidecar.deny) else []),
    ]
    values: dict[str, Any] = {}
    business_id = None
    if source.version_pattern and (named := re.search(source.version_pattern, snapshot.path)):
        business_id, values["revision"] = named["id"], named["revision"]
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
        if source.require_sidecar:
            raise ValueError(f"This source requires a sidecar. Add {snapshot.path}.metadata.json.")
        return None
    try:
        if snapshot.sidecar_error:
            raise ValueError(snapshot.sidecar_error)
        return read_sidecar(snapshot.sidecar or "", timezone)
    except ValueError as error:
        raise ValueError(
            f"Its sidecar is unusable: {str(error).rstrip('.')}. It is hidden until that is fixed."
        ) from None


def _fill(template: str, path: str) -> str:
    file = PurePosixPath(path)
    parts = {"path": path, "page": str(file.with_suffix("")), "name": file.name, "stem": file.stem}
    return re.sub(r"\{(path|page|name|stem)\}", lambda name: quote(parts[name[1]]), template)
