"""How rows, filters and a generation's description are written for OpenSearch."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import msgspec

from knowledge_pipeline.engines.opensearch import analysis
from knowledge_pipeline.engines.terms import row_terms
from knowledge_pipeline.model.rows import TERM_FIELDS, TIME_FIELDS, Batch, Filter, IndexMeta, Period, Terms
from knowledge_pipeline.model.spread import Spread

REVISION = 2  # raise it when the mappings change
VECTOR = "vector"
MAX_TERMS = 65_536  # in one `terms` query
MAX_RESULTS = 10_000  # of one search
# Lucene refuses a term above 32,766 bytes. One long tag must not stop a release, but no access entry may be dropped.
_FREE_TERMS = ("folders", "tags", "business_class", "fields")


def mappings(dimensions: int, store_id: str) -> dict[str, Any]:
    properties = {
        **{name: {"type": "keyword"} for name in (*TERM_FIELDS, "path", "document_version_id")},
        **{name: {"type": "keyword", "ignore_above": 8191} for name in _FREE_TERMS},
        **{name: {"type": "date"} for name in TIME_FIELDS},
        "deny": {"type": "keyword", "normalizer": "lowercase"},  # for clients that send a name as it is spelt
        "ordinal": {"type": "integer"},
        "metadata": {"type": "object", "enabled": False},  # its custom field names are users' text
        **analysis.TEXT_FIELDS,
        VECTOR: {
            "type": "knn_vector",
            "dimension": dimensions,
            "method": {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"},
        },
    }
    return {"dynamic": False, "_meta": {"store": store_id}, "properties": properties}


def seal(meta: IndexMeta, store_id: str, rows: int) -> dict[str, Any]:
    """The `_meta` of a finished index. The model stands at the top, for clients that embed their own queries."""
    model = meta.contracts.model
    named = {"model": model.name, "query_prompt": model.query_prompt, "dimensions": model.dimensions}
    return {"store": store_id, "rows": rows, **named, **msgspec.to_builtins(meta)}


def index_actions(batches: Iterable[Batch], spread: Spread) -> Iterator[bytes]:
    """A chunk's id is its `_id`, so a request that is sent twice does no harm."""
    encode = msgspec.json.Encoder().encode
    for rows, vectors in batches:
        for row, vector, terms in zip(rows, vectors, row_terms(rows, spread), strict=True):
            source = {**msgspec.structs.asdict(row), **analysis.derived_fields(row, terms), VECTOR: vector.tolist()}
            yield b"%b\n%b\n" % (encode({"index": {"_id": row.chunk_id}}), encode(source))


def delete_actions(chunk_ids: Iterable[str]) -> Iterator[bytes]:
    return (msgspec.json.encode({"delete": {"_id": chunk_id}}) + b"\n" for chunk_id in chunk_ids)


def clauses(filter: Filter) -> dict[str, Any]:
    """The body of a `bool` query that does not score."""
    return {"filter": [*map(_clause, filter.must)], "must_not": [*map(_clause, filter.must_not)]}


def _clause(clause: Terms | Period) -> dict[str, Any]:
    if isinstance(clause, Period):
        bounds = {name: at.isoformat() for name, at in (("gte", clause.start), ("lt", clause.end)) if at}
        return {"range": {clause.field: bounds}} if bounds else {"exists": {"field": clause.field}}
    values = sorted(clause.values)
    if len(values) <= MAX_TERMS:
        return {"terms": {clause.field: values}}
    parts = [{"terms": {clause.field: some}} for some in batched(values, MAX_TERMS, strict=False)]
    return {"bool": {"should": parts, "minimum_should_match": 1}}
