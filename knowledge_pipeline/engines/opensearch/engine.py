"""Builds generations as indexes, and keeps the pointer in an alias."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.engines.opensearch import analysis, layout
from knowledge_pipeline.engines.opensearch.aliases import Alias, alias_name, note
from knowledge_pipeline.engines.opensearch.client import Client, Refused
from knowledge_pipeline.engines.opensearch.index import MISSING, OpenSearchIndex, description
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.rows import Batch, IndexMeta
from knowledge_pipeline.model.spread import Spread, here
from knowledge_pipeline.store.catalog import Store

_MAX_DEAD_SHARE = 0.25  # deleted rows cost time and skew BM25
_NOT_OFFERED = (400, 403, 404, 405, 501)


class OpenSearchEngine:
    """An index is named `ALIAS.STORE.GENERATION`. No alias holds a dot, so no two collections share a name."""

    def __init__(self, store: Store, collection: str) -> None:
        self._store, self._options, self._collection = store, store.settings.opensearch, collection
        self._client = Client(store.settings)
        self._clones = self._options.clone
        self.alias = alias_name(self._options.prefix, collection)
        self.contract = (
            f"opensearch-{layout.REVISION}/analysis-{analysis.REVISION}"
            f"/shards-{self._options.shards}/replicas-{self._options.replicas}"
        )

    def index_name(self, generation: str) -> str:
        return f"{self.alias}.{(self._store.id or '')[:12]}.{generation}"

    def active(self) -> str | None:
        try:
            names = sorted(self._client.request("GET", f"/{self.alias}/_alias"))
        except Refused as error:
            if MISSING in error.kinds:
                return None
            raise
        own = self.index_name("")
        if foreign := [name for name in names if not name.startswith(own)]:
            raise self._not_ours(foreign[0])
        if len(names) > 1:
            raise PipelineError(f"The alias {self.alias} names {' and '.join(names)}. Remove it, then run `kp sync`.")
        return names[0].removeprefix(own) if names else None

    def swap(self, expected: str | None, generation: str) -> bool:
        if self.active() != expected:
            return False
        # An alias can have only one write index, so even the first swap, with nothing to remove, has one winner.
        actions = [{"add": {"index": self.index_name(generation), "alias": self.alias, "is_write_index": True}}]
        if expected:
            actions.insert(0, {"remove": {"index": self.index_name(expected), "alias": self.alias, "must_exist": True}})
        try:
            self._client.request("POST", "/_aliases", {"actions": actions}, pauses=())
        except PipelineError:
            if (now := self.active()) == expected:
                raise
            return now == generation  # only the answer was lost
        return True

    def generations(self) -> list[str]:
        own = self.index_name("")
        found = self._client.request("GET", f"/{own}*/_mapping?expand_wildcards=open,closed")
        return sorted(
            name.removeprefix(own) for name, index in found.items() if self._owns(index["mappings"].get("_meta", {}))
        )

    def open(self, generation: str) -> OpenSearchIndex:
        name = self.index_name(generation)
        if (seal := self._description(name)) is None:
            raise IndexGone(generation, f"there is no index {name}")
        if seal.get("generation") != generation:  # an unfinished clone still bears its parent's
            raise IndexGone(generation, f"the build of {name} did not finish")
        return OpenSearchIndex(self._client, name, seal)

    def check(self, generation: str) -> None:
        self.open(generation).count()  # the server keeps checksums of its own, and fails a damaged shard

    def cluster(self) -> str | None:
        """The cluster's id, if it tells."""
        try:
            found = self._client.request("GET", "/").get("cluster_uuid")
        except Refused as error:
            if error.status not in _NOT_OFFERED:
                raise
            return None
        return None if found == "_na_" else found

    def can_clone(self, generation: str) -> bool:
        if not self._clones:
            return False
        try:
            index = self.open(generation)
            rows = index.count()
            stats = self._client.request("GET", f"/{index.name}/_stats/docs")
        except IndexGone, Refused:
            return False
        return bool(stats["_all"]["primaries"].get("docs", {}).get("deleted", 0) <= _MAX_DEAD_SHARE * rows)

    def build(
        self,
        meta: IndexMeta,
        batches: Iterable[Batch],
        base: str | None = None,
        without: Collection[str] = (),
        spread: Spread = here,
    ) -> None:
        self._store.create()
        self.active()  # refuses another project's alias before any work is done
        here = Alias(self._store.settings.index, self._options.prefix, self._collection, self.cluster())
        note(self._store.objects, here)
        self.drop(meta.generation)
        name, parent, rows = self.index_name(meta.generation), self.open(base) if base else None, 0
        if parent and self._clone(parent.name, name):
            rows = parent.count() - self._client.bulk(name, layout.delete_actions(parent.chunk_ids(without)))
        else:
            self._create(name, meta.contracts.model.dimensions)
            batches = chain(_rows_without(parent, frozenset(without)), batches) if parent else batches
        rows += self._client.bulk(name, layout.index_actions(batches, spread))
        self._seal(name, meta, rows)

    def drop(self, generation: str) -> None:
        name = self.index_name(generation)
        if self._description(name) is None:
            return
        try:
            self._client.request("DELETE", f"/{name}")
        except Refused as error:
            if MISSING not in error.kinds:
                raise

    def _create(self, name: str, dimensions: int) -> None:
        settings = {
            "knn": True,
            "number_of_shards": self._options.shards,
            "number_of_replicas": self._options.replicas,
            "refresh_interval": "-1",  # it is refreshed once, when it is sealed
            "analysis": analysis.ANALYSIS,
        }
        body = {"settings": {"index": settings}, "mappings": layout.mappings(dimensions, self._store.id or "")}
        try:
            self._start(f"/{name}", name, body)
        except Refused as error:
            if "unknown setting [index.knn]" in str(error):
                raise PipelineError(f"{self._client.name} lacks the k-NN plugin. Install opensearch-knn.") from None
            raise

    def _clone(self, parent: str, name: str) -> bool:
        settings = {"index.blocks.write": False, "index.number_of_replicas": self._options.replicas}
        try:
            self._start(f"/{parent}/_clone/{name}", name, {"settings": settings})
        except Refused as error:
            if error.status in _NOT_OFFERED:
                self._clones = False
            elif "illegal_state_exception" not in error.kinds:  # else someone lifted the parent's write block
                raise
            return False
        return True

    def _start(self, path: str, name: str, body: dict[str, Any]) -> None:
        """Waits for the primary shards alone, so a yellow cluster is no obstacle."""
        seconds = max(1, int(self._options.timeout_seconds * 0.8))
        try:
            answer = self._client.request("PUT", f"{path}?wait_for_active_shards=1&timeout={seconds}s", body)
        except Refused as error:
            if "resource_already_exists_exception" in error.kinds:  # an attempt whose answer was lost made it
                return
            raise
        if not answer.get("shards_acknowledged"):
            raise PipelineError(
                f"{self._client.name} found no node for {name} within {seconds} s. Check its disks and its health."
            )

    def _seal(self, name: str, meta: IndexMeta, rows: int) -> None:
        # A bulk request makes a new, bare index if this one was deleted meanwhile.
        if not self._description(name):
            raise PipelineError(f"The index {name} was deleted while it was built. Run again.")
        self._client.request("PUT", f"/{name}/_settings", {"index.blocks.write": True})
        self._client.request("POST", f"/{name}/_refresh")
        seal = layout.seal(meta, self._store.id or "", rows)
        OpenSearchIndex(self._client, name, seal).count()
        self._client.request("PUT", f"/{name}/_mapping", {"_meta": seal})

    def _description(self, name: str) -> dict[str, Any] | None:
        found = description(self._client, name)
        if found and not self._owns(found):
            raise self._not_ours(name)
        return found

    def _owns(self, found: dict[str, Any]) -> bool:
        return bool(found.get("store", self._store.id) == self._store.id)

    def _not_ours(self, name: str) -> UsageError:
        return UsageError(
            f"On {self._client.name}, the name {self.alias} is taken by the index {name}, which the store "
            f"{self._store.settings.store} did not make. Choose another `prefix` in [opensearch] or, if that "
            "project is gone for good, delete its indexes. Nothing of it was changed."
        )


def _rows_without(index: OpenSearchIndex, document_ids: frozenset[str]) -> Iterator[Batch]:
    for rows, vectors in index.read():
        kept = [at for at, row in enumerate(rows) if row.document_id not in document_ids]
        yield Batch([rows[at] for at in kept], vectors[kept])
