"""Says, file by file, what the pending part of a plan means. It reads the files that look changed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.force import UnclearOrder, in_force
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.operations.names import departed
from knowledge_pipeline.operations.plan import Plan
from knowledge_pipeline.stages.capture.scan import Scan
from knowledge_pipeline.stages.identify.stage import rows_under_new_settings
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run


class FileChange(Struct, frozen=True, omit_defaults=True):
    source: str
    change: Literal["added", "changed", "renamed", "deleted", "excluded", "withdrawn", "restricted", "unreadable"]
    path: str
    detail: str = ""


def preview_plan(run: Run, plan: Plan) -> dict[str, list[FileChange]]:
    """By source, those that have left a collection included."""
    changes = {name: list(preview(run, name, source.scan)) for name, source in plan.sources.items()}
    for name, listed in changes.items():
        named = {change.path for change in listed}
        listed += (change for change in _by_settings(run, name) if change.path not in named)
    for collection in plan.collections:
        for entry in sorted(departed(run, collection), key=lambda entry: entry.path):
            change = FileChange(entry.source, "deleted", entry.path, f"its source has left {collection}")
            changes.setdefault(entry.source, []).append(change)
    return changes


def _by_settings(run: Run, source: str) -> Iterator[FileChange]:
    """What a change of settings takes out of search, or from some of its readers."""
    if not (new := {row.source_object_id: row for row in rows_under_new_settings(run, source)}):
        return
    registry = Registry.newest(run.store, run.settings.sources[source].collection, run.now)
    documents: dict[str, list[Registration]] = defaultdict(list)
    for each in (new.get(old.source_object_id, old) for rows in registry.standing().values() for old in rows):
        documents[each.document_id].append(each)
    for entry in sorted(registry.served()[0].values(), key=lambda entry: entry.path):
        if entry.source != source:
            continue
        row, after = new.get(entry.source_object_id), None
        with suppress(UnclearOrder):
            after = in_force(documents[row.document_id if row else entry.document_id], registry.revocations, run.now)
        if not after or not after.access.allow or after.source_object_id != entry.source_object_id:
            other = f"{after.path} takes its place" if after and after.access.allow else "nobody would find it"
            yield FileChange(source, "withdrawn", entry.path, (row and row.reason) or other)
        elif not entry.access.is_within(after.access):
            yield FileChange(source, "restricted", entry.path, f"to {after.access}")


def preview(run: Run, source: str, scan: Scan) -> Iterator[FileChange]:
    """A rename that also edits the file shows as an addition and a deletion: only parsing tells them apart."""
    paths = {*scan.missing, *(listed.item.path for listed in scan.changed)}
    snapshots = run.store.snapshots[run.store.place_of(source)].current(among("path", paths))
    before = {row.path: row for row in snapshots if row.state not in ("absent", "excluded")}
    gone: dict[str | None, list[str]] = defaultdict(list)
    for path in () if scan.problem else sorted(before.keys() & set(scan.missing)):
        gone[before[path].raw_digest].append(path)
    for listed in sorted(scan.changed, key=lambda listed: listed.item.path):
        path, old = listed.item.path, before.get(listed.item.path)
        if listed.excluded:
            yield FileChange(source, "excluded", path, listed.excluded)
            continue
        try:
            digest = ids.bytes_digest(scan.source.read(listed.item)) if old or gone else None
        except SourceError as error:
            yield FileChange(source, "unreadable", path, str(error))
            continue
        if not old:
            moved = gone.get(digest)
            yield (
                FileChange(source, "renamed", path, f"from {moved.pop(0)}")
                if moved
                else FileChange(source, "added", path)
            )
        elif digest != old.raw_digest:
            yield FileChange(source, "changed", path)
        elif not listed.is_described_as(old.source_revision):
            yield FileChange(source, "changed", path, "its sidecar")
    yield from (FileChange(source, "deleted", path) for paths in gone.values() for path in paths)
