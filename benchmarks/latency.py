"""How long a search takes on the embedded engine, from Python and as a whole `kp search` process.

The corpus is the OpenSearch documentation, repeated until it has enough chunks, and synced as any project is.
The documents' vectors are random stand-ins, which take as long to scan. Queries are really encoded.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks._retrieval_sets import KP
from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.workers.run import Run

CONFIG = """[collections.main]

[sources.docs]
collection = "main"
uri = "docs"
allow = ["everyone"]

[[sources.docs.rules]]
match = "**/_security*/**"
allow = ["group:security"]

[[sources.docs.rules]]
match = "**/_api-reference/**"
allow = ["group:staff"]
deny = ["user:kim"]
"""
CALLER = ["user:lee", "group:staff"]
_SECTION = re.compile(r"^#{1,6} .*\n+[^#\n]", re.MULTILINE)
_SENTENCE = re.compile(r"^[A-Z][^\n.{\[|]{30,110}\.", re.MULTILINE)


def pages_of(data: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "-q", str(data / "history/opensearch-docs.bundle"), clone], check=True)
        files = sorted(Path(clone).rglob("*.md"))
        return {file.relative_to(clone).as_posix(): file.read_text("utf-8") for file in files}


def build(folder: Path, pages: dict[str, str], chunks: int) -> Path:
    """Gives the configuration. A folder from an earlier run is only synced."""
    if not (config := folder / "knowledge.toml").exists():
        sections = copy = 0
        while sections < chunks:  # a section is at least one chunk
            copy += 1
            for path, text in pages.items():
                if sections < chunks:
                    (file := folder / "docs" / f"site{copy}" / path).parent.mkdir(parents=True, exist_ok=True)
                    file.write_text(f"{text}\n\nThis page belongs to site {copy}.\n", "utf-8")
                    sections += len(_SECTION.findall(text))
        config.write_text(CONFIG)
    command = [sys.executable, "-m", "benchmarks._stand_in", "sync", "--config", str(config.absolute())]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, stdout=sys.stderr)
    return config


def questions(pages: dict[str, str], count: int) -> list[str]:
    """Half are headings and half are sentences, all different."""
    text, chosen = "\n".join(pages.values()), []
    for found in (re.findall(r"^#{1,3} (\w.{8,60})$", text, re.MULTILINE), _SENTENCE.findall(text)):
        chosen += random.Random(0).sample(sorted(set(found)), (count + 1) // 2)
    random.Random(0).shuffle(chosen)
    return chosen[:count]


def _report(name: str, action: Callable[[str], object], queries: list[str]) -> None:
    seconds = []
    for query in queries:
        started = time.perf_counter()
        action(query)
        seconds.append(time.perf_counter() - started)
    print(f"| {name} | {len(queries)} |", *(f"{ms:.1f} |" for ms in np.percentile(seconds, [50, 95, 99]) * 1000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chunks", type=int, default=100_000, help="at least this many")
    parser.add_argument("--queries", type=int, default=500, help="0 only builds the project")
    parser.add_argument("--work", type=Path, help="keep the project in this folder, or use the one that is there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pages = pages_of(options.data)
        config = build(options.work or Path(scratch), pages, options.chunks)
        if not options.queries:
            return
        base, asked = KnowledgeBase.open(config), questions(pages, options.queries + 50)
        for query in asked[:50]:
            base.search(query, CALLER)
        engine, asked = Run(base.store).engine("main"), asked[50:]
        print(f"{engine.open(engine.active()).count():,} chunks with stand-in vectors; k = 10, with an access filter\n")
        print("| Search | Queries | p50 ms | p95 ms | p99 ms |\n|---|---|---|---|---|")
        for mode in ("hybrid", "keyword", "vector"):
            _report(mode, lambda query, mode=mode: base.search(query, CALLER, mode=mode), asked)
        _report("hybrid, one folder", lambda query: base.search(query, CALLER, paths=["site1"]), asked)
        _report("hybrid, 1 neighbour", lambda query: base.search(query, CALLER, neighbours=1), asked)
        command = [KP, "search", "--config", str(config), *(f"--as={name}" for name in CALLER), "--"]
        _report("`kp search`", lambda q: subprocess.run([*command, q], check=True, capture_output=True), asked[:10])


if __name__ == "__main__":
    main()
