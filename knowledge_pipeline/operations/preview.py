"""Says, file by file, what the pending part of a plan means. It reads the files that look changed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.operations.names import departed
from knowledge_pipeline.operations.plan import Plan
from knowledge_pipeline.stages.capture.scan import Scan
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run


class FileChange(Struct, frozen=True, omit_defaults=True):
    source: str
    change: Literal["added", "changed", "renamed", "deleted", "excluded", "unreadable"]
    path: str
    detail: str = ""


def preview_plan(run: Run, plan: Plan) -> dict[str, list[FileChange]]:
    """By source, those that have left a collection included."""
    changes = {name: list(preview(run, name, source.scan)) for name, source in plan.sources.items()}
    for collection in plan.collections:
        for entry in sorted(departed(run, collection), key=lambda entry: entry.path):
            change = FileChange(entry.source, "deleted", entry.path, f"its source has left {collection}")
            changes.setdefault(entry.source, []).append(change)
    return changes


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
        elif (listed.revision or "").partition("+")[2] != (old.source_revision or "").partition("+")[2]:
            yield FileChange(source, "changed", path, "its sidecar")
    yield from (FileChange(source, "deleted", path) for paths in gone.values() for path in paths)
