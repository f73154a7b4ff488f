"""Rows for testing an engine without the pipeline."""

from datetime import UTC, datetime

import numpy as np

from knowledge_pipeline.model.canonical import Place
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.releases import Contracts, Cursor, ModelCard
from knowledge_pipeline.model.rows import Batch, IndexMeta, Row

NOW = datetime(2027, 1, 1, tzinfo=UTC)
DIMENSIONS = 16


def meta(engine, generation):
    card = ModelCard(
        name="model", revision="1", dimensions=DIMENSIONS, max_tokens=64, tokenizer="1", query_prompt="q: "
    )
    contracts = Contracts(tenant="t", chunker="1", max_tokens=64, model=card, index=engine.contract)
    return IndexMeta(generation, contracts, Cursor({"docs": 1}, 0, NOW))


def row(document, text, ordinal=0, **values):
    defaults = {
        "chunk_id": f"{document}-{ordinal}",
        "document_id": document,
        "document_version_id": "v",
        "representation_id": "r",
        "source": "docs",
        "path": "file.md",
        "title": "",
        "heading_path": (),
        "places": (Place(lines=(1, 2)),),
        "metadata": Metadata(),
        "text_digest": document,
        "stale_since": None,
        "allow": ("everyone",),
        "deny": (),
        "folders": ("file.md",),
        "tags": (),
        "business_class": None,
        "language": "en",
        "fields": (),
        "modified_at": NOW,
        "expires_at": None,
    }
    return Row(**{**defaults, "text": text, "ordinal": ordinal, **values})


def batch(rows, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(len(rows), DIMENSIONS)).astype(np.float32)
    return Batch(rows, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def engine_of(project):
    run = project.run()
    run.store.create()
    return run.engine("main")


def built(engine, rows, name="g000001", **options):
    engine.build(meta(engine, name), [batch(rows)] if rows else [], **options)
    return engine.open(name)


def held(index, document_ids=None):
    return sorted((row for found in index.read(document_ids) for row in found.rows), key=lambda row: row.chunk_id)


def documents(hits):
    return {hit.row.document_id for hit in hits}
