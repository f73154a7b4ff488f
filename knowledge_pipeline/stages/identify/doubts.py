"""The doubts that one file raises by itself: by its mode, its sidecar, its earlier status or a move."""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import replace

from knowledge_pipeline.model.access import CLOSED, EVERYONE, OPEN, Access
from knowledge_pipeline.model.metadata import Metadata, read_sidecar
from knowledge_pipeline.model.records import Doubt, Registration, Signs, Snapshot
from knowledge_pipeline.stages.identify.describe import DEFAULT_ALLOW
from knowledge_pipeline.stages.identify.observed import Observed
from knowledge_pipeline.workers.run import Run

_KEYS = ("allow", "deny", "valid_from", "valid_to", "status")
_RESTRICTS = re.compile(r"""\b(allow|deny|valid_from|valid_to)["']?\s*[:=]|\b(status)\W+(?:draft|archived)""", re.I)
_PRIVATE = {"owner": "only its owner", "group": "only its owner and its group"}


def own_doubts(run: Run, old: Registration, seen: Observed, before: Snapshot | None) -> list[Doubt]:
    """Those of `old` that still stand, and new ones. `before` is the last snapshot that `old` was made from."""
    if seen.description.problem:  # it is hidden, and nothing about it can be settled
        return [*(old.doubts or ()), *_moved(old, seen)]
    signs = seen.snapshot.signs or Signs()
    earlier = {doubt.cause: doubt for doubt in old.doubts or ()}
    shown = [
        *_mode(old, seen, signs, before),
        *_misnamed(run, seen, signs),
        *_shared(run, old, seen, signs),
        *_pattern(seen),
    ]
    shown = [earlier[d.cause] if earlier.get(d.cause) == replace(d, approved=True) else d for d in shown]
    kept = [
        doubt
        for doubt in old.doubts or ()
        if not (doubt.approved or any(doubt.cause == new.cause for new in shown) or _is_answered(doubt, seen, signs))
    ]
    return list(dict.fromkeys([*kept, *shown, *_moved(old, seen)])) + list(_status(run, old, seen, before))


def _is_answered(doubt: Doubt, seen: Observed, signs: Signs) -> bool:
    """A doubt outlasts its sign. Deleting a misnamed sidecar, or the other files of a source, opens nothing."""
    match doubt.cause:
        case "pattern" | "status":  # these are worked out anew
            return True
        case "not_in_force":
            return seen.names_validity
        case "shared":
            return not signs.by_stem
        case "misnamed":
            return not seen.description.given.isdisjoint(_KEYS)
        case "mode" if _why_private(signs) != doubt.reason and signs.readers != "owner":
            return True
    return seen.names_readers


def _why_private(signs: Signs) -> str:
    return f"by its file mode, or its folder's, {_PRIVATE[signs.readers]} may read it" if signs.readers else ""


def _mode(old: Registration, seen: Observed, signs: Signs, before: Snapshot | None) -> Iterator[Doubt]:
    """A file that has served under this mode is not held because a more open one arrives."""
    own = seen.description
    named = seen.names_readers or not (DEFAULT_ALLOW in own.basis or EVERYONE in own.access.allow)
    known = before and before.signs and before.signs.readers == signs.readers
    if signs.more_private and not named and (not known or any(doubt.cause == "mode" for doubt in old.doubts or ())):
        yield Doubt(cause="mode", reason=_why_private(signs), limit=CLOSED)


def _misnamed(run: Run, seen: Observed, signs: Signs) -> Iterator[Doubt]:
    """Not for what the true sidecar settles, which an editor's backup of it may say otherwise."""
    text, limit = signs.misnamed_text, CLOSED
    keys = {"".join(found).lower() for found in _RESTRICTS.findall(text or "")}
    unreadable = text is None and seen.snapshot.sidecar is None
    if not signs.misnamed_sidecar or not (unreadable or keys - seen.description.given):
        return
    with suppress(ValueError):
        meant = read_sidecar(text or "", run.settings.timezone)
        if meant.status == "approved" and not (meant.valid_from or meant.valid_to):
            limit = Access.of(OPEN.allow if meant.allow is None else meant.allow, meant.deny)
    reason = f"{signs.misnamed_sidecar} looks like its sidecar, whose name must be the file's with .metadata.json added"
    yield Doubt(cause="misnamed", reason=reason, limit=limit)


def _shared(run: Run, old: Registration, seen: Observed, signs: Signs) -> Iterator[Doubt]:
    """A sidecar describes one file. It goes on opening the one that it has opened, and no other."""
    in_doubt = any(doubt.cause == "shared" for doubt in old.doubts or ())
    if signs.shares_sidecar and (in_doubt or not seen.description.access.is_within(old.access)):
        reason = f"its sidecar may be that of {' or '.join(signs.shares_sidecar)}"
        yield Doubt(cause="shared", reason=reason, limit=run.settings.sources[old.source].access_at(seen.path))


def _pattern(seen: Observed) -> Iterator[Doubt]:
    if other := seen.description.other_reading:
        reason = "a rule without a `/` may mean it too: begin that with `**/` for every folder, or `/` for the top"
        yield Doubt(cause="pattern", reason=reason, limit=other)


def _moved(old: Registration, seen: Observed) -> Iterator[Doubt]:
    if old.seq and old.path != seen.path and not seen.names_readers and old.access != CLOSED:
        reason = f"it was moved from {old.path}"
        yield Doubt(cause="moved", reason=reason, limit=old.access, origin=(old.source, old.path))


def _status(run: Run, old: Registration, seen: Observed, before: Snapshot | None) -> Iterator[Doubt]:
    """An event that leaves out a key clears it. A sidecar that does so may be lost, or written over by a tool."""
    was = old.unserved or (old.version.metadata if old.version else None)
    if not was or run.settings.sources[old.source].events_only:
        return
    said = seen.description.given.union(before.statement.metadata if before and before.statement else ())
    holding = {
        "status": was.status != "approved",
        "valid_from": was.valid_from and was.valid_from > run.now,
        "valid_to": was.valid_to,
    }
    if lost := [key for key, holds in holding.items() if holds and key not in said]:
        now = seen.description.metadata
        kept = Metadata(
            status=was.status if "status" in lost else now.status,
            valid_from=was.valid_from if "valid_from" in lost else now.valid_from,
            valid_to=was.valid_to if "valid_to" in lost else now.valid_to,
        )
        keys = " and ".join(f"`{key}`" for key in lost)
        what = f"it is {was.status.replace('draft', 'a draft')}" if "status" in lost else "it keeps its dates"
        yield Doubt(
            cause="status", reason=f"no sidecar gives its {keys} any more, so {what}", limit=OPEN, validity=kept
        )
