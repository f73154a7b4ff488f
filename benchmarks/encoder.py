"""The encoder beside sentence-transformers' defaults, on the same chunks in one run.

python -m benchmarks encoder [FOLDER] [--chunks N] [--model NAME]

With no folder of Markdown files it makes chunks of 30 to 430 tokens from this project's own pages.

The limit is the rate at which this CPU's fastest large bf16 matrix product would do the model's plain arithmetic.
Skipped tokens count for us. On a CPU with bf16, a second table has that switched off.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from knowledge_pipeline.encoder.cache import ensure_export, export_folder
from knowledge_pipeline.encoder.cuda import has_cuda_device
from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.encoder.runtimes import has_bf16, load_reference, unit_length
from knowledge_pipeline.settings import DEFAULT_MODEL

ROOT = Path(__file__).parents[1]
WITHOUT_BF16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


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


def peak_flops():
    import torch

    best = 0
    for size in (1024, 2048, 3072):
        left, right = torch.randn(2, size, size).bfloat16()
        for _ in range(6):
            started = time.perf_counter()
            torch.nn.functional.linear(left, right)
            best = max(best, 2 * size**3 / (time.perf_counter() - started))
    return best


def model_flops(model, counts):
    """Two for each token and weight, and the two products of attention between all the tokens of a text."""
    import torch

    weights = sum(layer.weight.numel() for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    config = model[0].auto_model.config
    return sum(2 * weights * count + 4 * config.num_hidden_layers * config.hidden_size * count**2 for count in counts)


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
    reference = load_reference(snapshot, None, "float32")
    # Its default is the model's own bf16, which a CPU without that would have to emulate.
    native = has_cuda_device() or has_bf16()
    peer = SentenceTransformer(snapshot) if native else reference
    theirs, their_seconds = timed(lambda given: peer.encode_document(given, normalize_embeddings=True), texts, warm_up)
    step = max(1, len(texts) // (2000 if has_cuda_device() else 60))
    exact = reference.encode_document(texts[::step], normalize_embeddings=True) if native else theirs[::step]
    print(f"{len(texts):,} chunks, {tokens:,} tokens, on {peer.device.type}{'' if native else ' without bf16'}")
    least_seconds = None
    if peer.device.type == "cpu" and native:
        least_seconds = model_flops(reference, counts) / (peak := peak_flops())
        print(f"The limit: {peak / 1e9:,.0f} GFLOP/s, or {tokens / least_seconds:,.0f} tokens/s")
    print("\n| Encoder | Tokens/s | Speed | Of the limit | Mean cosine to float32 |\n|---|---|---|---|---|")
    their_name = f"sentence-transformers, {'defaults' if native else 'float32'}"
    for name, found, taken in ((their_name, theirs, their_seconds), ("ours", vectors, seconds)):
        cosine = (exact * unit_length(np.array(found[::step], np.float32))).sum(axis=1).mean()
        share = f"{least_seconds / taken:.0%}" if least_seconds else ""
        print(f"| {name} | {tokens / taken:,.0f} | {their_seconds / taken:.2f}x | {share} | {cosine:.5f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--chunks", type=int, default=12_000 if has_cuda_device() else 500)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--once", action="store_true", help="leave out the table without bf16")
    options = parser.parse_args()
    export, pick = ensure_export(options.model, None), random.Random(0)
    encoder = LocalEncoder(export_folder(options.model, None), export)
    texts = list(chunks_of(options.folder, encoder)) if options.folder else own_chunks(options.chunks, pick)
    compare(encoder, export.snapshot, pick.sample(texts, min(options.chunks, len(texts))))
    if has_bf16() and not has_cuda_device() and not options.once:
        print(flush=True)
        again = [*sys.argv[1:], "--once", f"--chunks={max(1, options.chunks // 5)}"]
        subprocess.run(
            [sys.executable, "-m", "benchmarks", "encoder", *again], env=os.environ | WITHOUT_BF16, check=True
        )


if __name__ == "__main__":
    main()
