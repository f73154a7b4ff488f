"""Chunks each representation that may be served, once for each chunker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.records import Chunk
from knowledge_pipeline.model.releases import Contracts, Entry
from knowledge_pipeline.model.text import MAX_GARBLED_SHARE, garbled_share
from knowledge_pipeline.stages.chunk.cutting import cut
from knowledge_pipeline.store.content import Content, by_size
from knowledge_pipeline.store.registry import servable
from knowledge_pipeline.workers.rejections import garbled_finding, reject
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.spread import usable_cores
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window, commit_in_batches

_AHEAD = 64  # documents
_GARBLED = ParseError(
    "garbled",
    "its text is garbled",
    "Save it again as UTF-8, or from its original. If it is right as it is, run `kp approve --kind garbled PATH`.",
)


def _inputs(run: Run, source: str) -> Inputs | None:
    contracts = run.contracts(run.settings.sources[source].collection)
    return Inputs(contracts.chunker, {"versions": run.store.registry(source).head()}) if contracts else None


def _work(run: Run, source: str, window: Window) -> Done:
    contracts = run.prepared_contracts(run.settings.sources[source].collection)
    content = Content(run.store, contracts)
    entries = servable(run.store.registry(source).current(**window.of("versions")))
    chunked = content.chunk_counts(entries)
    entries = [
        entry for entry in entries if entry.version.characters and entry.version.representation_id not in chunked
    ]

    def parsed() -> Iterator[tuple[Entry, CanonicalDocument]]:
        for group in by_size(entries):
            canonical = content.canonical(group)
            yield from ((entry, canonical[entry.version.parse_key]) for entry in group)

    garbled: list[Entry] = []
    approvals = run.store.decisions[run.settings.sources[source].collection].current(pl.col("kind") == "approve")
    accepted = {approval.subject for approval in approvals}

    def documents() -> Iterator[list[Chunk]]:
        chunk = partial(_chunks, run.encoder(), contracts)
        # Most of the work is the tokenizer's, which lets go of the GIL and would need 0.3 GB in every process.
        with (
            run.progress(f"Chunking {source}", len(entries)) as advance,
            ThreadPoolExecutor(usable_cores() + 1) as pool,
        ):
            for entry, chunks in pool.map(lambda pair: (pair[0], chunk(*pair)), parsed(), buffersize=_AHEAD):
                sound = all(garbled_share(each.text) <= MAX_GARBLED_SHARE for each in chunks)
                if sound or garbled_finding(entry.version.parse_key) in accepted:
                    yield chunks
                else:
                    garbled.append(entry)
                advance(1)

    partition = run.store.chunks[run.store.place_of(source)]
    added = commit_in_batches(partition, documents(), lambda chunk: 600 + len(chunk.text))
    reject(run, source, "chunk", garbled, _GARBLED)
    return Done(added, finished=not garbled)


def _chunks(encoder: Encoder, contracts: Contracts, entry: Entry, document: CanonicalDocument) -> list[Chunk]:
    return [
        Chunk(
            chunk_id=ids.chunk_id(
                entry.document_id, [(s.element, s.start, s.end) for s in passage.spans], contracts.chunker
            ),
            document_id=entry.document_id,
            representation_id=entry.version.representation_id,
            chunker=contracts.chunker,
            ordinal=ordinal,
            input_digest=ids.text_digest(passage.prefix + passage.text),
            **passage._asdict(),
        )
        for ordinal, passage in enumerate(cut(document.elements, document.title, encoder, contracts.max_tokens))
    ]


CHUNK = Stage("chunk", _inputs, _work, needs_model=True)
