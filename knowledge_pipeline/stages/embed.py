"""Encodes each model input that has no stored vector yet."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from knowledge_pipeline.encoder.base import accepted_vectors
from knowledge_pipeline.encoder.select import encoder_for
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.records import Embedding
from knowledge_pipeline.model.releases import ModelCard
from knowledge_pipeline.model.rows import Vectors
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.registry import servable
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.cluster import map_on_cluster
from knowledge_pipeline.workers.rejections import reject
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window, commit_in_batches

_REJECTED = ParseError(
    "rejected",
    "the embeddings endpoint rejects a passage of it",
    "Change the file, or check `max_tokens` in [encoder] and the endpoint's log and run `kp retry`.",
)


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
    known = stored.having(digests).select("input_digest").collect().to_series()
    missing = set(digests.filter(~digests.is_in(known.implode())))

    def batches() -> Iterator[pl.DataFrame]:
        for group in by_size(entries):
            chunks = content.scan_chunks(group).select(
                "input_digest", "tokens", input=pl.col("prefix") + pl.col("text")
            )
            inputs = chunks.unique("input_digest").collect()
            inputs = inputs.filter([digest in missing for digest in inputs["input_digest"]] or False)
            missing.difference_update(inputs["input_digest"])
            # Inputs of one length go together, which a runtime is fastest at; lengths are mixed for an even pace.
            slices = list(inputs.sort("tokens", "input_digest").iter_slices(run.encoder().batch_size()))
            yield from (slices[at] for at in np.random.default_rng(0).permutation(len(slices)))

    rejected: set[str] = set()

    def rows() -> Iterator[list[Embedding]]:
        with run.progress(f"Embedding {source}", len(missing)) as advance:
            for batch, vectors in _encode_all(run, contracts.model, batches()) if missing else ():
                good = ~np.isnan(vectors[:, 0])
                rejected.update(batch["input_digest"].filter(~good))
                run.work["embedded"] += int(good.sum())
                pairs = zip(batch["input_digest"].filter(good), vectors[good].astype("<f4"), strict=True)
                yield [Embedding(input_digest=digest, vector=vector.tobytes()) for digest, vector in pairs]
                advance(len(batch))

    added = commit_in_batches(stored, rows(), lambda row: len(row.vector))
    if rejected:
        lacking = content.scan_chunks(entries).filter(among("input_digest", rejected)).select("representation_id")
        unfit = set(lacking.collect().to_series())
        reject(run, source, "embed", (e for e in entries if e.version.representation_id in unfit), _REJECTED)
    return Done(added, finished=not rejected)


def _encode_all(run: Run, card: ModelCard, batches: Iterator[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, Vectors]]:
    if run.settings.ray and not card.endpoint:  # an endpoint is no faster for being called from a node
        tasks = ((batch, (card, run.settings, batch["input"].to_list())) for batch in batches)
        return map_on_cluster(run.settings.ray, _encode_on_node, tasks, "gpu")
    return ((batch, accepted_vectors(run.encoder(), batch["input"].to_list())) for batch in batches)


def _encode_on_node(card: ModelCard, settings: Settings, texts: list[str]) -> Vectors:
    return accepted_vectors(encoder_for(card, settings), texts)


EMBED = Stage("embed", _inputs, _work, needs_model=True)
