"""Document-level nDCG@10 through the whole pipeline, on both engines, beside LlamaIndex's default retrieval.

Every set is synced with the default settings and asked through `KnowledgeBase.search`.
"""

import argparse
import math
import random
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from benchmarks._retrieval_sets import SETS, Question, synced_project
from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.select import configured_encoder
from knowledge_pipeline.model.ids import text_digest
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.workers.run import Run
from tools import servers

MODES = ("keyword", "vector", "hybrid")
SYSTEMS = ("embedded", "opensearch", "llamaindex")
DOCUMENTS = 10
PASSAGES = 30  # asked for, to fill the documents

Encode = Callable[[Sequence[str]], np.ndarray]


def ndcg(paths: Iterable[str], relevant: frozenset[str]) -> float:
    gains = [1 / math.log2(at + 2) for at in range(DOCUMENTS)]
    found = sum(gain for gain, path in zip(gains, dict.fromkeys(paths), strict=False) if path in relevant)
    return found / sum(gains[: len(relevant)])


def remembered(file: Path, encode: Encode, texts: Sequence[str]) -> dict[str, np.ndarray]:
    """The vector of each text. Only those that the file lacks are encoded."""
    known = dict(zip(*np.load(file).values(), strict=True)) if file.exists() else {}
    if missing := [text for text in dict.fromkeys(texts) if text_digest(text) not in known]:
        known |= zip(map(text_digest, missing), encode(missing), strict=True)
        np.savez(file, np.array(list(known)), np.array(list(known.values())))
    return {text: known[text_digest(text)] for text in texts}


def ours(base: KnowledgeBase, questions: list[Question], vectors: dict[str, np.ndarray]) -> list[float]:
    encoder = configured_encoder(base.store.settings)
    encode = encoder.encode_queries

    def recall(texts: Sequence[str]) -> np.ndarray:
        return np.array([vectors[text] if text in vectors else encode([text])[0] for text in texts])

    def paths(question: Question, mode: str) -> Iterator[str]:
        return (hit.path for hit in base.search(question.text, k=PASSAGES, mode=mode).hits)

    with patch.object(encoder, "encode_queries", recall):
        return [fmean(ndcg(paths(asked, mode), asked.relevant) for asked in questions) for mode in MODES]


@contextmanager
def on_opensearch(folder: Path, address: str) -> Iterator[KnowledgeBase]:
    """A copy of the project, released to OpenSearch from its stored vectors."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "project")))
        top = f'index = "{address}"\nopensearch.prefix = "quality{uuid.uuid4().hex[:8]}"\n'
        try:
            yield KnowledgeBase.open(synced_project(copy, folder.name, {}, top))
        finally:
            engine = Run(KnowledgeBase.open(copy).store).engine(folder.name)
            for generation in engine.generations():
                engine.drop(generation)


def llamaindex(
    base: KnowledgeBase, files: dict[str, str], questions: list[Question], vectors: dict[str, np.ndarray], cache: Path
) -> float:
    """Its default splitter, vector store and retriever. Our encoder feeds it, so the model is the same."""
    from llama_index.core import Document, QueryBundle, VectorStoreIndex
    from llama_index.core.embeddings import MockEmbedding
    from llama_index.core.node_parser import SentenceSplitter

    # Title and text without Markdown's mark, which is how such sets are usually given to a model.
    documents = [Document(id_=path, text=text[2:].replace("\n\n", "\n", 1)) for path, text in files.items()]
    nodes = SentenceSplitter().get_nodes_from_documents(documents)
    encoder = configured_encoder(base.store.settings)
    known = remembered(cache, lambda texts: _stored_or_encoded(base, encoder, texts), [node.text for node in nodes])
    for node in nodes:
        node.embedding = known[node.text].tolist()
    # Nodes and queries bring their vectors, so the placeholder is never asked for one.
    index = VectorStoreIndex(nodes, embed_model=MockEmbedding(encoder.card.dimensions))
    retriever = index.as_retriever(similarity_top_k=PASSAGES)
    found = (retriever.retrieve(QueryBundle(asked.text, embedding=vectors[asked.text].tolist())) for asked in questions)
    return fmean(
        ndcg((hit.node.ref_doc_id for hit in hits), asked.relevant)
        for hits, asked in zip(found, questions, strict=True)
    )


def _stored_or_encoded(base: KnowledgeBase, encoder: Encoder, texts: Sequence[str]) -> np.ndarray:
    content = Content(base.store, Run(base.store).prepared_contracts(base.collection))
    stored = content.stored_vectors([text_digest(text) for text in texts])
    new = [text for text in texts if text_digest(text) not in stored]
    stored |= {text_digest(t): v.tobytes() for t, v in zip(new, encoder.encode_documents(new), strict=True)}
    return np.array([np.frombuffer(stored[text_digest(text)], "<f4") for text in texts])


def measure(name: str, work: Path, address: str | None, options: argparse.Namespace) -> None:
    files, questions = SETS[name](options.data)
    questions = random.Random(0).sample(questions, min(options.queries or len(questions), len(questions)))
    base = KnowledgeBase.open(synced_project(work / name, name, files))
    encoder = configured_encoder(base.store.settings)
    cache = f"{name}-{encoder.card.contract[:12]}"
    vectors = remembered(work / f"{cache}-queries.npz", encoder.encode_queries, [asked.text for asked in questions])

    def report(system: str, scores: Sequence[float | None]) -> None:
        cells = ("" if score is None else f"{score:.4f}" for score in scores)
        print(f"| {name} | {len(questions):,} | {system} | {' | '.join(cells)} |", flush=True)

    if "embedded" in options.systems:
        report("embedded", ours(base, questions, vectors))
    if "float32" in options.systems:
        exact = KnowledgeBase.open(synced_project(work / f"{name}-float32", name, files, "encoder.float32 = true\n"))
        encode = configured_encoder(exact.store.settings).encode_queries
        report(
            "embedded, float32",
            ours(exact, questions, remembered(work / f"{cache}-float32.npz", encode, list(vectors))),
        )
    if address:
        with on_opensearch(work / name, address) as remote:
            report("OpenSearch", ours(remote, questions, vectors))
    if "llamaindex" in options.systems:
        score = llamaindex(base, files, questions, vectors, work / f"{cache}-llamaindex.npz")
        report("LlamaIndex, our encoder", [None, score, None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--systems", nargs="+", choices=(*SYSTEMS, "float32"), default=SYSTEMS)
    parser.add_argument("--queries", type=int, help="a seeded sample of each set's queries; default: all")
    parser.add_argument("--work", type=Path, help="keep projects and vectors in this folder, and use those there")
    parser.add_argument("--opensearch", metavar="URL", help="default: start one on loopback")
    options = parser.parse_args()
    with ExitStack() as stack:
        work = options.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = None
        if "opensearch" in options.systems:
            address = options.opensearch or stack.enter_context(servers.opensearch())
        print("| Set | Queries | System | Keyword | Vector | Hybrid |\n|---|---|---|---|---|---|")
        for name in options.sets:
            measure(name, work, address, options)


if __name__ == "__main__":
    main()
