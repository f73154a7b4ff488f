"""Decides which document a source object belongs to: its own, the one that its id names, or one that a person chose."""

from collections.abc import Iterable
from contextlib import suppress
from copy import replace
from functools import cached_property

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.force import UnclearOrder, newest
from knowledge_pipeline.model.records import Registration, Version
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run


class Documents:
    def __init__(self, run: Run, source: str, registry: Registry, business_ids: Iterable[str]) -> None:
        self._run, self._source, self._tenant = run, source, run.settings.tenant_of(source)
        self._by_business_id: dict[str, str] = {}
        if wanted := set(business_ids):
            rows = registry.history().filter(among("business_id", wanted)).sort("seq", descending=True)
            self._by_business_id = dict(rows.select("business_id", "document_id").collect().rows())
        self._merged: dict[str, str] = {}
        for d in registry.decisions:
            if d.relation == "same" and d.document_id and d.other_document_id and not d.lifted:
                # Said again of two files that are one document by now, it names that document twice.
                objects = [self._anchored(o) for o in (d.source_object_id, d.other_source_object_id) if o]
                joined = objects if d.document_id == d.other_document_id else [d.document_id]
                self._merged |= dict.fromkeys(joined, d.other_document_id)

    def assign(self, row: Registration, business_id: str | None, new: bool) -> Registration:
        """Files that share a business id are one document. The first to claim an id keeps its `document_id`."""
        business_id = business_id or row.business_id  # a lost sidecar does not make another document
        own = self._anchored(row.source_object_id)
        if business_id:
            unclaimed = self._anchored(f"id:{business_id}") if new or row.business_id else own
            own = self._by_business_id.setdefault(business_id, unclaimed)
        document_id = self._after_decisions(own)
        if document_id == row.document_id:
            return replace(row, business_id=business_id)
        if business_id != row.business_id:
            return replace(row, business_id=business_id, document_id=document_id, version=None, standby=None)
        version, standby = (_under(document_id, version) for version in (row.version, row.standby))
        return replace(row, document_id=document_id, version=version, standby=standby)

    def with_parent(self, row: Registration) -> Registration:
        """A file that joins a document follows the newest version that the document's other files had."""
        version = row.version
        if not version or version.parent_version_id or row.document_id not in self._shared:
            return row
        others = [o for o in self._others.get(row.document_id, ()) if o.source_object_id != row.source_object_id]
        with suppress(UnclearOrder):
            if earlier := [(other, other.version) for other in others if other.version]:
                _, parent = last = newest(earlier)
                decided = row.document_id in self._merged.values()
                if parent.document_version_id != version.document_version_id and (
                    decided or newest([last, (row, version)])[0] is row
                ):
                    return replace(row, version=replace(version, parent_version_id=parent.document_version_id))
        return row

    @cached_property
    def _shared(self) -> set[str]:
        return {*self._by_business_id.values(), *self._merged.values()}

    @cached_property
    def _others(self) -> dict[str, list[Registration]]:
        collection = self._run.settings.sources[self._source].collection
        return Registry.newest(self._run.store, collection, self._run.now).documents(self._shared)

    def _anchored(self, anchor: str) -> str:
        return ids.document_id(self._tenant, self._source, anchor)

    def _after_decisions(self, document_id: str) -> str:
        chain = [document_id]
        while (joined := self._merged.get(chain[-1])) and joined not in chain:
            chain.append(joined)
        return min(chain[chain.index(joined) :]) if joined else chain[-1]  # a circle settles on one of its members


def decided_since(registry: Registry, seq: int) -> pl.Expr:
    """Picks the objects that a newer decision may move to another document, or back."""
    related = [d for d in registry.decisions if d.kind == "relate"]
    if not any(d.seq > seq for d in related):
        return pl.lit(False)
    documents = {named for d in related for named in (d.document_id, d.other_document_id) if named}
    return among("document_id", documents)


def _under(document_id: str, version: Version | None) -> Version | None:
    if not version:
        return None
    version_id = ids.document_version_id(document_id, version.raw_digest, version.metadata.revision)
    representation_id = ids.representation_id(version_id, version.parse_key)
    return replace(version, document_version_id=version_id, parent_version_id=None, representation_id=representation_id)
