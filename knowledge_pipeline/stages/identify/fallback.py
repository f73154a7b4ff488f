"""What serves of a file whose newest version cannot, or that its source does not show."""

from collections.abc import Container
from copy import replace
from typing import NamedTuple

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.force import has_started
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.settings import SourceSettings
from knowledge_pipeline.stages.identify.describe import SIDECAR, SIDECAR_PARTS, STATED
from knowledge_pipeline.stages.identify.register import with_turns
from knowledge_pipeline.stages.identify.separated import history_of
from knowledge_pipeline.store.registry import Registry


class Fallback(NamedTuple):
    registry: Registry
    rejected: Container[str]  # parse keys
    clock_went_back: bool

    def usable(self, row: Registration) -> Registration:
        """With the last good version in place of one that was rejected, or that a wrong clock let start too soon."""
        rejected = any(version.parse_key in self.rejected for version in row.versions)
        early = row.version and not has_started(row.version, self.registry.cursor.at) and not row.standby
        if not (rejected or (early and self.clock_went_back)):
            return row
        version = standby = None
        for past in history_of(self.registry, row.source_object_id):
            if past.state == "deleted" or past.document_id != row.document_id:
                version = standby = None
            elif past.version and past.version.parse_key not in self.rejected:
                standby = version if version and has_started(version, self.registry.cursor.at) else standby
                version = past.version
            elif version:
                version = replace(version, access=version.access.narrowed_to(past.access))
        waits = version and not has_started(version, self.registry.cursor.at)
        return with_turns(replace(row, version=version, standby=standby if waits else None))


def while_missing(row: Registration, source: SourceSettings) -> Registration:
    """It serves on, and what the settings take away meanwhile counts for it too."""
    ruled, basis = source.access_at(row.path), set(row.access_basis)
    has_own_allow = basis & {SIDECAR_PARTS["allow"], STATED} or (
        SIDECAR in basis and SIDECAR_PARTS["deny"] not in basis
    )
    limit = Access.of(row.access.allow, ruled.deny) if has_own_allow or row.doubts else ruled
    return replace(row, access=row.access.narrowed_to(limit))
