"""What each asset is, where its columns come from, and what a preview may show. It needs no Dagster."""

from typing import Any, NamedTuple

from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.table import Table


class Node(NamedTuple):
    description: str
    reads: tuple[str, ...] = ()
    preview: tuple[str, ...] = ()  # ids, states and numbers only: the UI has no access control
    origins: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 - for a column, those that it is made from


SERVING = "serving_index"
NODES = {
    "raw_snapshots": Node(
        "One row is one observation of one path in a source. Its bytes are an immutable blob.",
        preview=("state", "format", "size", "raw_digest", "observed_at"),
    ),
    "canonical_documents": Node(
        "One row is one parse of one blob: ordered, typed elements with positions.",
        ("raw_snapshots",),
        ("parse_key", "format", "language", "characters"),
        {
            "parse_key": ("raw_snapshots.raw_digest", "raw_snapshots.format"),
            "format": ("raw_snapshots.format",),
            **dict.fromkeys(("raw_digest", "elements", "title", "text_digest"), ("raw_snapshots.raw_digest",)),
        },
    ),
    "document_versions": Node(
        "One row is one state of one source object: its ids, version and access.",
        ("canonical_documents", "raw_snapshots"),
        ("document_id", "state", "change", "recorded_at"),
        {
            **{name: (f"raw_snapshots.{name}",) for name in ("path", "raw_digest", "event_time", "observed_at")},
            "source_object_id": ("raw_snapshots.path", "raw_snapshots.native_id", "raw_snapshots.raw_digest"),
            "document_id": ("raw_snapshots.sidecar", "raw_snapshots.path", "canonical_documents.text_digest"),
            "access": ("raw_snapshots.path", "raw_snapshots.sidecar"),
            "version": ("canonical_documents.parse_key", "raw_snapshots.source_revision", "raw_snapshots.sidecar"),
        },
    ),
    "chunks": Node(
        "One row is one passage of one representation, with its heading path and spans.",
        ("document_versions", "canonical_documents"),
        ("chunk_id", "document_id", "ordinal", "tokens"),
        {
            "chunk_id": ("document_versions.document_id", "canonical_documents.elements"),
            "document_id": ("document_versions.document_id",),
            "representation_id": ("document_versions.version",),
            **dict.fromkeys(("prefix", "input_digest"), ("canonical_documents.title", "canonical_documents.elements")),
            **dict.fromkeys(("text", "heading_path", "spans", "places"), ("canonical_documents.elements",)),
        },
    ),
    "embeddings": Node(
        "One row is the vector of one exact model input.",
        ("chunks",),
        ("input_digest",),
        {"input_digest": ("chunks.input_digest",), "vector": ("chunks.prefix", "chunks.text")},
    ),
    "duplicate_relations": Node(
        "One row is one relation between two documents, with its evidence.",
        ("embeddings", "document_versions"),
        ("from_id", "to_id"),
        dict.fromkeys(("from_id", "to_id"), ("document_versions.document_id",)),
    ),
    "index_generations": Node(
        "One row is one immutable generation of a collection's index, with its manifest.",
        ("duplicate_relations", "embeddings", "chunks", "document_versions"),
        ("generation", "parent", "kind", "whole", "documents", "chunks"),
        {
            "documents": ("document_versions.document_id",),
            "chunks": ("chunks.chunk_id",),
            "manifest": ("document_versions.seq",),
        },
    ),
    SERVING: Node(
        "The generation that readers see. The publish sensor moves it, once every gate has passed.",
        ("index_generations",),
    ),
}

COLUMNS = {
    "seq": "The version of the table that added this row.",
    "tenant": "Tenants share no ids, blobs, vectors or relations.",
    "source": "The source's name in knowledge.toml.",
    "collection": "The collection's name in knowledge.toml.",
    "path": "Where the object is, within its source.",
    "source_revision": "What the listing showed of the object and its sidecar.",
    "raw_digest": "The SHA-256 of the bytes, which names their blob.",
    "event_time": "When the source changed, as far as it tells.",
    "observed_at": "When a scan saw it.",
    "run_id": "The run that wrote this row.",
    "parse_key": "A digest of the tenant, the bytes, the format and the parser.",
    "text_digest": "Of the words alone, whatever the format and white space.",
    "elements": "JSON: headings, paragraphs and tables, in reading order.",
    "source_object_id": "Stays the same when the object moves.",
    "document_id": "Stays the same across edits, renames and versions.",
    "access": "JSON: the principals that are allowed and denied.",
    "version": "JSON: the newest version that could be parsed, with its metadata.",
    "hold": "JSON: a change that waits for `kp approve`.",
    "chunk_id": "Stays the same while the chunk's own elements do.",
    "representation_id": "One version, as one parser read it.",
    "prefix": "The model reads this, then the text.",
    "spans": "JSON: the characters of the elements that it was cut from.",
    "input_digest": "Of the exact model input.",
    "model": "A digest of the model's files and its prompt.",
    "vector": "Little-endian float32, of unit length.",
    "judged_as": "The content generation whose verdicts count for it.",
    "whole": "Built afresh, and not cloned from its parent.",
    "manifest": "JSON: contracts, cursors, and the versions of tables and packages.",
}


def tables_of(store: Store) -> dict[str, Table[Any]]:
    """The table behind each asset that has one."""
    return {table.name: table for table in store.tables if table.name in NODES}
