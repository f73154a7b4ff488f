"""`kp sync` beside LlamaIndex's IngestionPipeline and CocoIndex: the same files and model, as whole processes.

python -m benchmarks peers DATA_FOLDER [--whole] [--quick] [--work FOLDER]

The corpus is two folders of the first commit of the OpenSearch documentation, or with --whole all of it, and then
the next 50 commits are replayed too. The peers are installed into an environment of their own. Downloads and our
one-time export are done before the clock starts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

from tokenizers import Tokenizer

from knowledge_pipeline.encoder.cache import ensure_export
from knowledge_pipeline.settings import DEFAULT_MODEL, load_settings
from knowledge_pipeline.store.catalog import Store

BIN = Path(sys.executable).parent
PEERS = Path(__file__).with_name("_peers")
QUIET = {"COCOINDEX_DISABLE_USAGE_TRACKING": "1"}
_TRIAL_COMMITS = 10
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


def model_folder():
    return ensure_export(DEFAULT_MODEL, None).snapshot


def edit(docs):
    page = docs / "_query-dsl/term/fuzzy.md"
    page.write_text(
        page.read_text().replace("# Fuzzy query\n", f"# Fuzzy query\n\nIt is {len(page.read_text())}.\n", 1)
    )


def rename(docs):
    names = [docs / "_query-dsl/full-text", *sorted(docs.glob("_query-dsl/text*"))]
    names[-1].rename(names[-1].with_name(f"text{time.time_ns()}"))


class Side:
    """One product, with its own copy of the files."""

    def __init__(self, folder, command, repository):
        self.folder, self.docs, self._command, self._counted = folder, folder / "docs", command, 0
        self.docs.mkdir(parents=True)
        (folder / "encoded.jsonl").touch()
        self._git = partial(run, "git", f"--git-dir={repository}", f"--work-tree={self.docs}", cwd=self.docs)

    def check_out(self, commit, *folders):
        index = {**os.environ, "GIT_INDEX_FILE": str(self.folder / "index")}
        if folders:
            self._git("checkout", commit, "--", *folders, env=index)
        else:
            self._git("read-tree", "--reset", "-u", commit, env=index)

    def restore(self, commit):
        """Takes back the edit and the rename, off the clock."""
        for renamed in self.docs.glob("_query-dsl/text*"):
            renamed.rename(renamed.with_name("full-text"))
        self.check_out(commit)
        self.update()
        self.tokens()

    def update(self, *options):
        started = time.perf_counter()
        run(*self._command, *options, cwd=self.folder, env=os.environ | QUIET)
        return time.perf_counter() - started

    def tokens(self):
        """How many it has embedded since this was last asked."""
        if (config := self.folder / "knowledge.toml").exists():
            (chunks,) = Store(load_settings(config)).chunks.partitions()
            total = chunks.scan().unique("input_digest").select("tokens").sum().collect().item()
        else:
            texts = [
                text for line in (self.folder / "encoded.jsonl").read_text().splitlines() for text in json.loads(line)
            ]
            total = sum(map(len, _tokenizer().encode_batch_fast(texts)))
        new, self._counted = total - self._counted, total
        return new


@cache
def _tokenizer():
    tokenizer = Tokenizer.from_file(str(Path(model_folder()) / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


def report(work, seconds, sides):
    ratio = min(value for name, value in seconds.items() if name != "ours") / seconds["ours"]
    cells = [f"{seconds[name]:.2f}" if name in seconds else "not timed" for name in sides]
    tokens = " / ".join(f"{side.tokens():,}" if name in seconds else "-" for name, side in sides.items())
    print(f"| {work} | {' | '.join(cells)} | {ratio:.1f}x | {tokens} |", flush=True)


def small_step(work, sides, change=None):
    """The median of three, taken in turns. The tokens are those of all three."""
    turns = {name: [] for name in sides}
    for _ in range(3):
        for name, side in sides.items():
            if change:
                change(side.docs)
            turns[name].append(side.update())
    report(work, {name: median(own) for name, own in turns.items()}, sides)


def replay(commits, sides):
    """A peer that needs twice the other's time for the first ten commits is not run on."""
    seconds = dict.fromkeys(sides, 0.0)
    for number, commit in enumerate(commits, 1):
        for name in seconds:
            sides[name].check_out(commit)
            seconds[name] += sides[name].update()
        if number == _TRIAL_COMMITS:
            print(f"<!-- after {number} commits: {', '.join(f'{n} {s:.0f} s' for n, s in seconds.items())} -->")
            faster = min(value for name, value in seconds.items() if name != "ours")
            seconds = {name: value for name, value in seconds.items() if name == "ours" or value < 2 * faster}
    report(f"Replay of {len(commits)} commits", seconds, sides)


def measure(data, work, scratch, whole, quick):
    python, repository = install_peers(work / "peers"), scratch / "git"
    run("git", "clone", "--bare", data / "history/opensearch-docs.bundle", repository)
    first, *later = run("git", "rev-list", "--reverse", "--first-parent", "HEAD", cwd=repository).split()
    commands = {
        "ours": [BIN / "kp", "sync"],
        "LlamaIndex": [python, PEERS / "with_llamaindex.py", model_folder()],
        "CocoIndex": [python, PEERS / "with_cocoindex.py", model_folder()],
    }
    sides = {name: Side(scratch / name, command, repository) for name, command in commands.items()}
    for side in sides.values():
        side.check_out(first, *(() if whole else ("_aggregations", "_query-dsl")))
    run(BIN / "kp", "init", "docs", cwd=sides["ours"].folder)
    run(python, "-c", "import sentence_transformers, llama_index.core, lancedb")  # into the page cache
    print(f"{len(list(sides['ours'].docs.rglob('*.md'))):,} files; seconds")
    print("An edit, a rename or no change is the median of three runs, with the tokens of all three.\n")
    print(f"| Work | {' | '.join(sides)} | Against the faster peer | Tokens embedded |\n{'|---' * 6}|")
    if quick:
        sides["CocoIndex"].update("--stand-in")
    timed = {name: side for name, side in sides.items() if not (quick and name == "CocoIndex")}
    report("First build", {name: side.update() for name, side in timed.items()}, sides)
    small_step("No change", sides)
    small_step("One paragraph added", sides, edit)
    small_step("Folder renamed", sides, rename)
    if whole:
        for side in sides.values():
            side.restore(first)
        replay(later[:50], sides)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--quick", action="store_true", help="the slowest first build, CocoIndex's, is not timed")
    parser.add_argument("--work", type=Path, help="keeps the peers' environment between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        measure(options.data.resolve(), work, Path(scratch), options.whole, options.quick)


if __name__ == "__main__":
    main()
