"""Encodes each model input that has no stored vector yet."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.records import Embedding
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.registry import servable
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window, commit_in_batches


def _inputs(run: Run, source: str) -> Inputs | None:
    contracts = run.contracts(run.settings.sources[source].collection)
    chunked = run.store.mark(run.settings.tenant_of(source), "chunk", source)
    if not (contracts and chunked and chunked.contract == contracts.chunker):
        return None
    return Inputs(contracts.embedded, chunked.cursors)


def _work(run: Run, source: str, window: Window) -> Done:
    contracts = run.prepared_contracts(run.settings.sources[source].collection)
    content, stored = Content(run.store, contracts), run.store.embeddings[contracts.tenant, contracts.model.contract]
    entries = servable(run.store.registry(source).current(**window.of("versions")))
    digests = content.scan_chunks(entries).select("input_digest").unique().collect().to_series()
    known = stored.scan().filter(among("input_digest", digests)).select("input_digest").collect().to_series()
    missing = set(digests) - set(known)

    def batches() -> Iterator[list[Embedding]]:
        with run.progress(f"Embedding {source}", len(missing)) as advance:
            for group in by_size(entries) if missing else ():
                chunks = content.scan_chunks(group).select(
                    "input_digest", "tokens", input=pl.col("prefix") + pl.col("text")
                )
                inputs = chunks.unique("input_digest").collect()
                inputs = inputs.filter([digest in missing for digest in inputs["input_digest"]] or False)
                missing.difference_update(inputs["input_digest"])
                # Inputs of one length go together, which a runtime is fastest at; lengths are mixed for an even pace.
                slices = list(inputs.sort("tokens", "input_digest").iter_slices(run.encoder().batch_size()))
                for at in np.random.default_rng(0).permutation(len(slices)):
                    yield _encode(run, slices[at])
                    advance(len(slices[at]))

    return Done(commit_in_batches(stored, batches(), lambda row: len(row.vector)))


def _encode(run: Run, inputs: pl.DataFrame) -> list[Embedding]:
    try:
        vectors = run.encoder().encode_documents(inputs["input"].to_list())
        if not np.isfinite(vectors).all():
            raise ValueError("it returned a vector that is not a number")
    except (RuntimeError, ValueError, OSError, MemoryError) as error:
        raise PipelineError(f"The encoder failed: {error}. The last release still serves; run again.") from error
    run.work["embedded"] += len(inputs)
    pairs = zip(inputs["input_digest"], vectors.astype("<f4"), strict=True)
    return [Embedding(input_digest=digest, vector=vector.tobytes()) for digest, vector in pairs]


EMBED = Stage("embed", _inputs, _work, needs_model=True)
