"""What duplicate detection costs: a first build, and single changes after it. Nothing is embedded.

python -m benchmarks duplicates DATA_FOLDER [--documents N] [--crowd N]
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.stages.identify.stage import IDENTIFY
from knowledge_pipeline.stages.parse.stage import PARSE
from knowledge_pipeline.stages.relate.stage import RELATE
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

CONFIG = '[collections.main]\n[sources.docs]\ncollection = "main"\nuri = "docs"\nallow = ["everyone"]\n'
REPEATS = 5


def relate(root: Path) -> tuple[float, int, int]:
    """The stage's seconds, the pairs of texts that it compared, and the rows that it wrote."""
    run = Run(Store(load_settings(root / "knowledge.toml")))
    run.store.create()
    capture(run, "docs")
    PARSE.run(run, "docs")
    IDENTIFY.run(run, "docs")
    started = time.perf_counter()
    rows = RELATE.run(run, "main")
    return time.perf_counter() - started, run.work["compared"], rows


def report(step: str, *trials: tuple[float, int, int]) -> None:
    seconds, compared, rows = (statistics.median(column) for column in zip(*trials, strict=True))
    print(f"| {step} | {seconds * 1000:,.0f} | {compared:,} | {rows:,} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--documents", type=int, help="only the first N of the OpenSearch documentation")
    parser.add_argument("--crowd", type=int, default=1000, help="how many copies, and forms from one template")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        subprocess.run(
            ["git", "clone", "-q", options.data / "history/opensearch-docs.bundle", root / "all"], check=True
        )
        (docs := root / "docs").mkdir()
        (root / "knowledge.toml").write_text(CONFIG)
        pages = sorted((root / "all").rglob("*.md"))[: options.documents]
        files = [Path(shutil.copy(page, docs / f"{number}.md")) for number, page in enumerate(pages)]
        megabytes = sum(file.stat().st_size for file in files) / 1e6
        print("| Step | Milliseconds | Pairs compared | Rows written |\n|---|---|---|---|")
        report(f"First build, {len(files):,} files, {megabytes:.1f} MB", relate(root))
        typical = sorted(files, key=lambda file: file.stat().st_size)[len(files) // 2 :][:REPEATS]
        template = typical[0].read_bytes()

        def after(file: Path, content: bytes | None = None) -> tuple[float, int, int]:
            file.write_bytes(content) if content else file.rename(file.with_suffix(".moved.md"))
            return relate(root)

        edited = {file: file.read_bytes() + b"\n\nOne more paragraph.\n" for file in typical}
        report("One paragraph added", *(after(file, text) for file, text in edited.items()))
        report("One near copy added", *(after(docs / f"near-{f.name}", text + b"More.") for f, text in edited.items()))
        report("One file renamed", *(after(file) for file in typical))
        for kind, ending in (("identical files", ""), ("forms from one template", "\n\nFiled by unit {}.\n")):
            contents = [template + ending.format(number).encode() for number in range(options.crowd + 1)]
            for number, content in enumerate(contents[1:]):
                (docs / f"{kind} {number}.md").write_bytes(content)
            report(f"{options.crowd:,} {kind} added", relate(root))
            report("One more of them", after(docs / f"{kind}.md", contents[0]))


if __name__ == "__main__":
    main()
