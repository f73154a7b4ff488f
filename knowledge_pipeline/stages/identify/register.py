"""Makes the next registry row of one source object from what was observed at its path."""

from collections.abc import Callable
from copy import replace
from datetime import timedelta
from typing import NamedTuple

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.force import has_started
from knowledge_pipeline.model.records import Change, Hold, Registration, Snapshot, Version
from knowledge_pipeline.stages.identify.describe import DEFAULT_ALLOW, SIDECAR, Description
from knowledge_pipeline.workers.run import Run


class Parse(NamedTuple):
    """A canonical document without its elements."""

    parse_key: str
    text_digest: str
    title: str
    first_heading: str
    tags: list[str]
    language: str
    characters: int


class Observed(NamedTuple):
    snapshot: Snapshot
    description: Description
    parse: Parse | None
    failure: str | None  # why there is no parse

    @property
    def path(self) -> str:
        return self.snapshot.path

    @property
    def title(self) -> str | None:
        own = self.parse and (self.parse.title or self.parse.first_heading)
        return self.description.metadata.title or own or None


def register(run: Run, old: Registration, seen: Observed, approved: Callable[[str], bool]) -> Registration:
    """`old` is the object's last row. For a new object it is a blank row that carries its ids."""
    snapshot, description = seen.snapshot, seen.description
    row = replace(
        old,
        path=snapshot.path,
        native_id=snapshot.native_id,
        raw_digest=snapshot.raw_digest or old.raw_digest,
        hold=None,
    )
    if description.problem:
        basis = tuple(dict.fromkeys((*old.access_basis, *([SIDECAR] if snapshot.sidecar is not None else []))))
        return replace(row, state="hidden", reason=description.problem, access_basis=basis)
    row = _with_access(replace(row, business_class=description.metadata.business_class), seen, approved)
    row = _with_new_version(run, row, seen) if seen.parse else _with_last_good_version(run, row, seen)
    versions = [version.metadata for version in (row.version, row.standby) if version]
    turns = {moment for metadata in versions for moment in (metadata.valid_from, metadata.valid_to)} | {row.withdraw_at}
    return replace(row, turns=tuple(sorted(moment for moment in turns if moment)))


def kind_of_change(old: Registration, new: Registration) -> Change:
    if new.state == "deleted":
        return "deleted"
    if new.state == "live" and (not old.at_source or not old.version):
        return "added"
    if old.path != new.path and old.version:
        return "renamed"
    if new.state == "live" and (old.version, old.access, old.state) != (new.version, new.access, new.state):
        return "changed"
    return "noted"


def _with_access(row: Registration, seen: Observed, approved: Callable[[str], bool]) -> Registration:
    """Access may widen because a rule or sidecar says so, never because one has stopped applying."""
    wanted, basis = seen.description.access, seen.description.basis
    still_there = {*basis, DEFAULT_ALLOW, *([SIDECAR] if seen.snapshot.sidecar is not None else [])}
    lost = [part for part in row.access_basis if part not in still_there]
    finding = "access:" + ids.digest(row.source_object_id, row.path, row.access_basis, wanted)
    if not lost or wanted.is_within(row.access) or approved(finding):
        return replace(row, access=wanted, access_basis=basis)
    if DEFAULT_ALLOW in basis and DEFAULT_ALLOW not in row.access_basis:
        kept = Access.of(row.access.allow, row.access.deny + wanted.deny)
    else:
        kept = row.access.narrowed_to(wanted)
    opened = ", ".join(wanted.allow) + (f" except {', '.join(wanted.deny)}" if wanted.deny else "")
    reason = f"its {' and '.join(lost)} no longer applies, which would open it to {opened}"
    return replace(row, access=kept, hold=Hold("access", finding, reason))


def _with_new_version(run: Run, row: Registration, seen: Observed) -> Registration:
    snapshot, parse, given, old = seen.snapshot, seen.parse, seen.description.metadata, row.version
    assert parse and snapshot.raw_digest
    version_id = ids.document_version_id(row.document_id, snapshot.raw_digest, given.revision)
    version = Version(
        document_version_id=version_id,
        parent_version_id=old.document_version_id if old else None,
        representation_id=ids.representation_id(version_id, parse.parse_key),
        parse_key=parse.parse_key,
        raw_digest=snapshot.raw_digest,
        text_digest=parse.text_digest,
        source_revision=snapshot.source_revision or "",
        language=parse.language,
        characters=parse.characters,
        metadata=replace(
            given,
            title=seen.title,
            tags=tuple(dict.fromkeys((*given.tags, *parse.tags))),
        ),
        access=row.access,
        modified_at=snapshot.modified_at or snapshot.event_time,
        recorded_at=run.now,
    )
    if old and old.document_version_id == version_id:
        kept = ("parent_version_id", "source_revision", "modified_at", "recorded_at")
        version = replace(version, **{name: getattr(old, name) for name in kept})
    standby = None
    if old and row.state != "deleted" and not has_started(version, run.now):
        standby = old if has_started(old, run.now) else row.standby
        if standby and standby.raw_digest == version.raw_digest:  # these very bytes are now said not to be in force
            standby = None
    return replace(row, state="live", reason=None, version=version, standby=standby, stale_since=None, withdraw_at=None)


def _with_last_good_version(run: Run, row: Registration, seen: Observed) -> Registration:
    row = replace(
        row, state="quarantined", reason=seen.failure, version=row.version if row.state != "deleted" else None
    )
    if not row.version:
        return replace(row, standby=None)
    # The sidecar describes the revision that failed. Only what it takes away counts for the older one.
    given, metadata = seen.description.metadata, row.version.metadata
    ends = [moment for moment in (given.valid_to, metadata.valid_to) if moment]
    status = "archived" if given.status == "archived" else metadata.status
    version = replace(row.version, metadata=replace(metadata, status=status, valid_to=min(ends, default=None)))
    outdated = seen.snapshot.raw_digest != version.raw_digest
    stale_since = (row.stale_since or seen.snapshot.observed_at) if outdated else None
    classes = run.settings.collections[run.settings.sources[row.source].collection].classes
    hours = classes[row.business_class].withdraw_stale_after_hours if row.business_class in classes else None
    withdraw_at = stale_since + timedelta(hours=hours) if stale_since and hours is not None else None
    return replace(row, version=version, stale_since=stale_since, withdraw_at=withdraw_at)
