"""`kp sync` beside LlamaIndex's IngestionPipeline and CocoIndex: the same files and model, as whole processes.

python -m benchmarks peers DATA_FOLDER [--whole] [--work FOLDER]

The corpus is two folders of the first commit of the OpenSearch documentation, or with --whole all of it. The peers are
installed into an environment of their own. Downloads and our one-time export are done before the clock starts.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from knowledge_pipeline.encoder.cache import ensure_export
from knowledge_pipeline.settings import DEFAULT_MODEL

BIN = Path(sys.executable).parent
PEERS = Path(__file__).with_name("_peers")
PACKAGES = [
    "cocoindex[lancedb,sentence-transformers]>=1.0",
    "llama-index-core>=0.14",
    "llama-index-embeddings-huggingface",
]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def install_peers(folder):
    if not (folder / "installed").exists():
        run(BIN / "uv", "venv", "--allow-existing", "--python", sys.executable, folder)
        run(BIN / "uv", "pip", "install", "--python", folder, "--compile-bytecode", *PACKAGES)
        # Its NLTK refuses data files that are hard links.
        run(
            BIN / "uv",
            "pip",
            "install",
            "--python",
            folder,
            "--compile-bytecode",
            "--link-mode=copy",
            "--no-deps",
            "--reinstall",
            "llama-index-core",
        )
        (folder / "installed").touch()
    return folder / "bin/python"


def corpus(data, folder, whole):
    run("git", "clone", data / "history/opensearch-docs.bundle", folder)
    run("git", "checkout", run("git", "rev-list", "--max-parents=0", "HEAD", cwd=folder).strip(), cwd=folder)
    for path in folder.iterdir():
        if path.name == ".git" or not (whole or path.name in ("_aggregations", "_query-dsl")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return folder


def edit(docs):
    page = docs / "_query-dsl/term/fuzzy.md"
    page.write_text(page.read_text().replace("# Fuzzy query\n", "# Fuzzy query\n\nTypos are forgiven here.\n", 1))


def rename(docs):
    (docs / "_query-dsl/full-text").rename(docs / "_query-dsl/text")


STEPS = {"First build": None, "No change": None, "One paragraph added": edit, "Folder renamed": rename}


def measure(data, work, scratch, whole):
    python, snapshot = install_peers(work / "peers"), ensure_export(DEFAULT_MODEL, None).snapshot
    sides = {
        "ours": [BIN / "kp", "sync", "--json"],
        "LlamaIndex": [python, PEERS / "with_llamaindex.py", snapshot],
        "CocoIndex": [python, PEERS / "with_cocoindex.py", snapshot],
    }
    docs = corpus(data, scratch / "corpus", whole)
    for side in sides:
        shutil.copytree(docs, scratch / side / "docs")
    run(BIN / "kp", "init", "docs", cwd=scratch / "ours")
    run(python, "-c", "import sentence_transformers, llama_index.core, lancedb")  # into the page cache
    environment = {**os.environ, "COCOINDEX_DISABLE_USAGE_TRACKING": "1"}
    print(f"{len(list(docs.rglob('*.md'))):,} files; seconds\n")
    print(f"| Work | {' | '.join(sides)} | Against the faster peer | Chunks that we embedded |\n{'|---' * 6}|")
    for step, change in STEPS.items():
        seconds, outputs = {}, {}
        for side, command in sides.items():
            if change:
                change(scratch / side / "docs")
            started = time.perf_counter()
            outputs[side] = run(*command, cwd=scratch / side, env=environment)
            seconds[side] = time.perf_counter() - started
        ratio = min(seconds["LlamaIndex"], seconds["CocoIndex"]) / seconds["ours"]
        cells = [step, *(f"{value:.1f}" for value in seconds.values()), f"{ratio:.1f}x"]
        print(f"| {' | '.join(cells)} | {json.loads(outputs['ours'])['work']['embedded']:,} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--work", type=Path, help="keeps the peers' environment between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.data.resolve(), (options.work or Path(scratch)).resolve(), Path(scratch), options.whole)


if __name__ == "__main__":
    main()
