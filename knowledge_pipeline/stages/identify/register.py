"""Makes the next registry row of one source object from what was observed at its path."""

from collections.abc import Callable
from copy import replace
from datetime import timedelta

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import CLOSED
from knowledge_pipeline.model.clock import is_in_future
from knowledge_pipeline.model.force import has_started
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.records import Change, Doubt, Registration, Version
from knowledge_pipeline.stages.identify.holds import with_access
from knowledge_pipeline.stages.identify.observed import Observed
from knowledge_pipeline.workers.run import Run


def register(
    run: Run, old: Registration, seen: Observed, doubts: list[Doubt], approved: Callable[[str], bool]
) -> Registration:
    """`old` is the object's last row. For a new object it is a blank row that carries its ids."""
    snapshot, description = seen.snapshot, seen.description
    row = replace(
        old, path=snapshot.path, native_id=snapshot.native_id, raw_digest=snapshot.raw_digest or old.raw_digest
    )
    if description.problem:
        basis = tuple(dict.fromkeys((*old.access_basis, *description.basis)))
        kept = tuple(doubts) or None
        if (status := description.metadata.status) != "approved":  # mending the sidecar must not drop that
            row = replace(
                row,
                unserved=replace(row.unserved or (row.version.metadata if row.version else Metadata()), status=status),
            )
        withheld = (
            _with_new_version(run, replace(row, version=row.withheld, access=CLOSED), seen).version
            if seen.parse
            else None
        )
        row = replace(row, withheld=withheld)
        return replace(row, state="hidden", reason=description.problem, access_basis=basis, doubts=kept, hold=None)
    row, metadata = with_access(row, seen, doubts, approved)
    row = replace(row, business_class=metadata.business_class, withheld=None)
    seen = seen._replace(description=description._replace(metadata=metadata))
    row = _with_new_version(run, row, seen) if seen.parse else _with_last_good_version(run, row, seen)
    return with_turns(row)


def with_turns(row: Registration) -> Registration:
    dates = (moment for version in row.versions for moment in (version.metadata.valid_from, version.metadata.valid_to))
    return replace(row, turns=tuple(sorted(filter(None, {*dates, row.withdraw_at}))))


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
    lost_at = row.lost_at if old and old.text_digest == version.text_digest and row.at_source else None
    row = replace(row, version=version, standby=standby, unserved=None, lost_at=lost_at)
    return replace(row, state="live", reason=None, stale_since=None, withdraw_at=None)


def _with_last_good_version(run: Run, row: Registration, seen: Observed) -> Registration:
    row = replace(
        row, state="quarantined", reason=seen.failure, version=row.version if row.state != "deleted" else None
    )
    given, version = seen.description.metadata, row.version
    # Another file of its document may serve meanwhile, and is then the stale one.
    outdated = seen.snapshot.raw_digest != version.raw_digest if version else bool(row.business_id)
    since = row.stale_since or seen.snapshot.observed_at
    stale_since = (run.now if is_in_future(since, run.now) else since) if outdated else None
    collection = run.settings.collections[run.settings.sources[row.source].collection]
    hours = collection.of_class(row.business_class).withdraw_stale_after_hours
    withdraw_at = stale_since + timedelta(hours=hours) if stale_since and hours is not None else None
    order = Metadata(revision=given.revision, status=given.status, valid_from=given.valid_from, valid_to=given.valid_to)
    row = replace(
        row, unserved=order if outdated or not version else None, stale_since=stale_since, withdraw_at=withdraw_at
    )
    if not version:
        return replace(row, standby=None)
    # The sidecar describes the revision that failed. Only what it takes away counts for the older one.
    ends = [moment for moment in (given.valid_to, version.metadata.valid_to) if moment]
    status = "archived" if given.status == "archived" else version.metadata.status
    metadata = replace(version.metadata, status=status, valid_to=min(ends, default=None))
    return replace(row, version=replace(version, metadata=metadata))
