"""The encoder beside sentence-transformers' defaults, on the same chunks in one run.

python -m benchmarks encoder [FOLDER] [--chunks N] [--model NAME]

With no folder of Markdown files it makes chunks of 30 to 430 tokens from this project's own pages.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np

from knowledge_pipeline.encoder.cache import ensure_export, export_folder
from knowledge_pipeline.encoder.cuda import has_cuda_device
from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.encoder.runtimes import load_reference, unit_length
from knowledge_pipeline.settings import DEFAULT_MODEL

ROOT = Path(__file__).parents[1]


def chunks_of(folder, encoder):
    from knowledge_pipeline.stages.chunk.cutting import cut
    from knowledge_pipeline.stages.parse.worker import parse_bytes

    for file in sorted(folder.rglob("*.md")):
        parsed = parse_bytes(file.read_bytes(), "markdown")
        yield from (passage.prefix + passage.text for passage in cut(parsed.elements, parsed.title, encoder, 512))


def own_chunks(count, pick):
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]
    words = [word for page in sorted(pages) for word in page.read_text().split()] * 2
    starts = (pick.randrange(len(words) // 2) for _ in range(count))
    return [" ".join(words[start : start + pick.randint(20, 270)]) for start in starts]


def timed(encode, texts, warm_up):
    encode(warm_up)
    started = time.perf_counter()
    vectors = encode(texts)
    return vectors, time.perf_counter() - started


def compare(encoder, snapshot, texts):
    from sentence_transformers import SentenceTransformer

    def ours(texts):
        """In the slices that the embed stage hands over."""
        size = encoder.batch_size()
        return [row for start in range(0, len(texts), size) for row in encoder.encode_documents(texts[start:][:size])]

    counts = encoder.input_tokens(texts)
    texts, tokens = [text for _, text in sorted(zip(counts, texts, strict=True))], sum(counts)
    warm_up = texts[:: max(1, len(texts) // (512 if has_cuda_device() else 8))]
    vectors, seconds = timed(ours, texts, warm_up)
    default = SentenceTransformer(snapshot)
    theirs, their_seconds = timed(
        lambda given: default.encode_document(given, normalize_embeddings=True), texts, warm_up
    )
    step = max(1, len(texts) // (2000 if has_cuda_device() else 100))
    exact = load_reference(snapshot, None, "float32").encode_document(texts[::step], normalize_embeddings=True)
    print(f"{len(texts):,} chunks, {tokens:,} tokens, on {default.device.type}\n")
    print("| Encoder | Tokens/s | Speed | Mean cosine to float32 |\n|---|---|---|---|")
    for name, found, taken in (("sentence-transformers, defaults", theirs, their_seconds), ("ours", vectors, seconds)):
        cosine = (exact * unit_length(np.array(found[::step], np.float32))).sum(axis=1).mean()
        print(f"| {name} | {tokens / taken:,.0f} | {their_seconds / taken:.2f}x | {cosine:.5f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--chunks", type=int, default=12_000 if has_cuda_device() else 500)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    export, pick = ensure_export(options.model, None), random.Random(0)
    encoder = LocalEncoder(export_folder(options.model, None), export)
    texts = list(chunks_of(options.folder, encoder)) if options.folder else own_chunks(options.chunks, pick)
    compare(encoder, export.snapshot, pick.sample(texts, min(options.chunks, len(texts))))


if __name__ == "__main__":
    main()
