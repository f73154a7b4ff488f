"""Replaces the stored vectors that the model does not give, as after an endpoint has served the wrong model."""

import shutil
from typing import NamedTuple

import numpy as np
import polars as pl

from knowledge_pipeline.encoder.base import document_vectors
from knowledge_pipeline.model.records import Embedding
from knowledge_pipeline.operations.erasure import no_writer
from knowledge_pipeline.operations.tenants import scan_tenant
from knowledge_pipeline.search.history import history_folder
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_SAME = 0.99  # the least cosine; two runtimes of one model differ a little
_GROUP = 8192


class Reembedded(NamedTuple):
    checked: int
    replaced: int


def reembed(run: Run, collection: str) -> Reembedded:
    """Covers all versions of the tenant's documents, since a rollback or a search of the past uses them too."""
    contracts, store = run.prepared_contracts(collection), run.store
    content, stored = Content(store, contracts), store.embeddings[contracts.tenant, contracts.model.contract]
    chunks = scan_tenant(store.chunks, contracts.tenant).filter(chunker=contracts.chunker)
    # In the order of storing, and by the table's key, so that a group reads few files.
    places = (
        chunks.select("source", "representation_id", "input_digest")
        .unique("input_digest", keep="first", maintain_order=True)
        .collect()
    )
    replaced = 0
    with run.progress(f"Embedding {collection} again", len(places)) as advance:
        for group in (group for own in places.partition_by("source") for group in own.iter_slices(_GROUP)):
            rows = store.chunks[contracts.tenant, group["source"][0]].having(group["representation_id"])
            rows = rows.filter(among("input_digest", group["input_digest"])).unique("input_digest")
            inputs = rows.select("input_digest", pl.col("prefix") + pl.col("text")).collect()
            known, wrong = content.stored_vectors(inputs["input_digest"].to_list()), []
            for batch in inputs.iter_slices(run.encoder().batch_size()):
                wrong += _differing(run, batch, known)
                advance(len(batch))
            if wrong:
                with no_writer(run):
                    stored.overwrite(wrong)
                replaced += len(wrong)
    for name in run.settings.collections:
        shutil.rmtree(history_folder(run.settings, name), ignore_errors=True)
    return Reembedded(len(places), replaced)


def _differing(run: Run, inputs: pl.DataFrame, known: dict[str, bytes]) -> list[Embedding]:
    digests, texts = (column.to_list() for column in inputs.get_columns())
    fresh = document_vectors(run.encoder(), texts).astype("<f4")
    return [
        Embedding(input_digest=digest, vector=vector.tobytes())
        for digest, vector in zip(digests, fresh, strict=True)
        if len(known.get(digest, b"")) != vector.nbytes or not np.frombuffer(known[digest], "<f4") @ vector >= _SAME
    ]
