"""Works out a file's access and metadata from the source's settings, its rules and its sidecar."""

import re
from copy import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec.structs import asdict, fields

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.metadata import Metadata, Sidecar, read_json, read_sidecar, sidecar_of
from knowledge_pipeline.model.records import Snapshot, Statement
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.settings import Rule, SourceSettings

DEFAULT_ALLOW, SIDECAR, STATED = "default", "sidecar", "access from the source or an event"
RULE = "rule "  # before its pattern
SIDECAR_PARTS = {"allow": "sidecar's `allow`", "deny": "sidecar's `deny`"}
UNUSABLE_SIDECAR = "unusable sidecar"  # any sound one takes its place


class Description(NamedTuple):
    access: Access
    basis: tuple[str, ...]  # what the access rests on
    metadata: Metadata
    business_id: str | None
    problem: str | None = None  # why its access cannot be known
    given: frozenset[str] = frozenset()  # the keys that its sidecar or an event gives
    other_reading: Access | None = None  # if a rule such as `*.txt` may mean it, and neither reading is the narrower


def describe(source: SourceSettings, snapshot: Snapshot, timezone: str) -> Description:
    try:
        own = _sidecar(source, snapshot, timezone)
        sidecar = _with_statement(own, snapshot.statement, timezone) if snapshot.statement else own
    except ValueError as error:
        meant = re.search(r"status\W+(draft|archived)", snapshot.sidecar or "", re.I)
        metadata = Metadata(status="draft" if meant[1].lower() == "draft" else "archived") if meant else Metadata()
        return Description(Access(), _meant_basis(snapshot.sidecar), metadata, None, str(error))
    written = read_json(normalize(snapshot.sidecar)) if own and snapshot.sidecar else {}
    # A blank is how a date is taken away. For the others it is what a tool writes when it knows nothing.
    given_keys = frozenset(key for key, value in written.items() if value not in (None, "") or key.startswith("valid_"))
    stated_keys = snapshot.statement.metadata.keys() if snapshot.statement else set()
    rules, anywhere = source.rules_for(snapshot.path), source.rules_for(snapshot.path, any_depth=True)
    layers: list[Rule | Sidecar] = [*rules, *([sidecar] if sidecar else [])]
    access = deep = _access(source, rules, sidecar)
    if anywhere != rules and (deep := _access(source, anywhere, sidecar)) != access and deep.is_within(access):
        rules, access = anywhere, deep
    explicit = sidecar and sidecar.allow is not None
    basis = [
        *([] if explicit or any(rule.allow is not None for rule in rules) else [DEFAULT_ALLOW]),
        *(RULE + rule.match for rule in rules if rule.allow is not None or rule.deny),
        *([SIDECAR] if own and given_keys & SIDECAR_PARTS.keys() else []),
        *(part for key, part in SIDECAR_PARTS.items() if key in given_keys),
        *([STATED] if stated_keys & SIDECAR_PARTS.keys() else []),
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
    # A class protects its documents, so here too the pattern is read as meaning every folder.
    values.setdefault("business_class", next(filter(None, (rule.business_class for rule in anywhere[::-1])), None))
    return Description(
        access,
        tuple(basis),
        Metadata(**values),
        (sidecar and sidecar.id) or business_id,
        given=given_keys.union(stated_keys),
        other_reading=None if access.is_within(deep) else deep,
    )


def _access(source: SourceSettings, rules: list[Rule], sidecar: Sidecar | None) -> Access:
    access = source.access_under(rules)
    if not sidecar:
        return access
    return Access.of(access.allow if sidecar.allow is None else sidecar.allow, access.deny + sidecar.deny)


def _meant_basis(text: str | None) -> tuple[str, ...]:
    """What a sidecar that cannot be used seems to have said. Mending it must not drop that."""
    if text is None:
        return ()
    return UNUSABLE_SIDECAR, *(part for key, part in SIDECAR_PARTS.items() if f'"{key}"' in text)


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
