"""Reads one sealed generation. It asks the index by its own name, so a search never follows the alias midway."""

from collections.abc import Collection, Iterator
from itertools import batched
from typing import Any

import msgspec
import numpy as np

from knowledge_pipeline.engines.base import IndexGone, Scored
from knowledge_pipeline.engines.opensearch import analysis
from knowledge_pipeline.engines.opensearch.client import Client, Refused
from knowledge_pipeline.engines.opensearch.layout import MAX_RESULTS, MAX_TERMS, VECTOR, clauses
from knowledge_pipeline.model.rows import Batch, Filter, IndexMeta, Row, Vectors

MISSING = "index_not_found_exception"
_GONE = {MISSING, "index_closed_exception", "no_shard_available_action_exception"}
_READ_ROWS = 1000
_MIN_CANDIDATES = 200  # HNSW keeps only `k` candidates as it walks, and a small `k` misses near neighbours
_SEARCHED_ONLY = ["terms", "labels"]


def description(client: Client, name: str) -> dict[str, Any] | None:
    """The `_meta` of an index, or None if there is no such index."""
    try:
        found: dict[str, Any] = client.request("GET", f"/{name}/_mapping")[name]["mappings"].get("_meta", {})
    except Refused as error:
        if MISSING in error.kinds:
            return None
        raise
    return found


class OpenSearchIndex:
    def __init__(self, client: Client, name: str, seal: dict[str, Any]) -> None:
        self.meta = msgspec.convert(seal, IndexMeta)
        self.name, self._client, self._rows = name, client, seal["rows"]

    def count(self) -> int:
        rows: int = self._search({"size": 0, "track_total_hits": True})["total"]["value"]
        if rows != self._rows:
            raise IndexGone(self.meta.generation, f"{self.name} has {rows} rows and was sealed with {self._rows}")
        return rows

    def read(self, document_ids: Collection[str] | None = None) -> Iterator[Batch]:
        for hits in self._pages(document_ids, source={"excludes": _SEARCHED_ONLY}):
            vectors = np.array([hit["_source"][VECTOR] for hit in hits], np.float32)
            yield Batch([_row(hit) for hit in hits], vectors)

    def chunk_ids(self, document_ids: Collection[str]) -> Iterator[str]:
        return (hit["_id"] for hits in self._pages(document_ids, source=False) for hit in hits)

    def keyword(self, query: str, filter: Filter, k: int) -> list[Scored]:
        matching = {"bool": {"must": analysis.keyword_query(query), **clauses(filter)}}
        # With several shards, word counts are gathered first, so that a score does not depend on the shard.
        hits = self._best(matching, k, "&search_type=dfs_query_then_fetch")
        return [Scored(_row(hit), hit["_score"]) for hit in hits]

    def vector(self, query: Vectors, filter: Filter, k: int) -> list[Scored]:
        nearest = {"vector": query.tolist(), "k": min(max(k, _MIN_CANDIDATES), MAX_RESULTS)}
        if filter.must or filter.must_not:
            nearest["filter"] = {"bool": clauses(filter)}  # outside `knn`, it would apply after the best are chosen
        return [Scored(_row(hit), 2 * hit["_score"] - 1) for hit in self._best({"knn": {VECTOR: nearest}}, k)]

    def lookup(self, filter: Filter, ordinals: Collection[int], limit: int) -> list[Row]:
        matching = {"bool": {"must": {"terms": {"ordinal": sorted(ordinals)}}, **clauses(filter)}}
        return [_row(hit) for hit in self._best(matching, limit)]

    def _best(self, query: dict[str, Any], k: int, options: str = "") -> list[dict[str, Any]]:
        body = {"query": query, "size": min(k, MAX_RESULTS), "_source": {"excludes": [*_SEARCHED_ONLY, VECTOR]}}
        hits: list[dict[str, Any]] = self._search(body, options)["hits"]
        return hits

    def _pages(self, document_ids: Collection[str] | None, *, source: object) -> Iterator[list[dict[str, Any]]]:
        """The index never changes, so paging by key needs no scroll, and has no limit."""
        wanted = sorted(set(document_ids or ()))
        queries: list[dict[str, Any]] = [
            {"terms": {"document_id": some}} for some in batched(wanted, MAX_TERMS, strict=False)
        ]
        for query in [{"match_all": {}}] if document_ids is None else queries:
            body = {"query": query, "size": _READ_ROWS, "sort": ["chunk_id"], "_source": source}
            while hits := self._search(body)["hits"]:
                yield hits
                if len(hits) < _READ_ROWS:
                    break
                body["search_after"] = hits[-1]["sort"]

    def _search(self, body: dict[str, Any], options: str = "") -> Any:
        path = f"/{self.name}/_search?allow_partial_search_results=false{options}"
        try:
            answer = self._client.request("POST", path, {"track_total_hits": False, **body})
            shards = answer["_shards"]
            if answer["timed_out"] or shards["failed"] or shards["successful"] < shards["total"]:
                raise Refused(
                    f"{self._client.name} searched only a part of {self.name}. Check the cluster's health.", 503
                )
        except Refused as error:
            # An index that is deleted during a search fails it in many ways.
            if error.kinds & _GONE or (error.status not in (401, 403) and description(self._client, self.name) is None):
                raise IndexGone(self.meta.generation, f"{self.name} is deleted, closed or has lost a shard") from None
            raise
        return answer["hits"]


def _row(hit: dict[str, Any]) -> Row:
    return msgspec.convert(hit["_source"], Row)
