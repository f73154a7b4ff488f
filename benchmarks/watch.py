"""From saving a file to its release: `kp sync --watch` beside CocoIndex's live mode, on the same files.

Both first builds use stand-in vectors, and both really encode each edit. The clock stops when our pointer moves, or
when LanceDB gets a new version. A search then shows that ours holds the edit.
"""

import random
import subprocess
import time

import numpy as np

from benchmarks._large import (
    ENVIRONMENT,
    STAND_IN,
    arguments,
    edit,
    heading,
    pages_to_edit,
    project,
    row,
    timed,
    work_folder,
)
from benchmarks.peers import PEERS, QUIET, install_peers, model_folder, run
from knowledge_pipeline import KnowledgeBase


def settled(state):
    """One save may bring several versions, and a late one must not stop the next save's clock."""
    before = None
    while before != (before := state()):
        time.sleep(random.uniform(1, 2))
    return before


def saves(command, folder, pages, state, count, check=None):
    """The seconds that each save takes to change `state`. The first one, which may meet a cold process, is left out."""
    seconds = []
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | QUIET, stdout=subprocess.DEVNULL) as process:
        try:
            time.sleep(10)
            for page in pages[: count + 1]:
                before, word, started = settled(state), edit(page), time.perf_counter()
                while state() == before:
                    assert process.poll() is None and time.perf_counter() - started < 300, f"{command} is stuck"
                    time.sleep(0.01)
                seconds.append(time.perf_counter() - started)
                assert not check or check(word)
            settled(state)
        finally:
            process.kill()  # a job in the background ignores SIGINT
    return seconds[1:]


def main():
    parser = arguments(__doc__, [100_000])
    parser.add_argument("--saves", type=int, default=40)
    parser.add_argument("--alone", action="store_true", help="without CocoIndex")
    options = parser.parse_args()
    with work_folder(options) as work:
        folder = project(options.data, work, options.chunks[0])[0]
        timed([*STAND_IN, "sync"], folder)  # what another benchmark left would move the pointer
        pages, base = pages_to_edit(folder), KnowledgeBase.open(folder / "knowledge.toml")
        heading("From a save to its release", "p50, s", "p95, s", "Slowest")

        def report(name, seconds):
            row(name, *(f"{value:.2f}" for value in np.percentile(seconds, [50, 95, 100])))

        def found(word):
            return base.search(word, mode="keyword").hits

        pointer = folder / ".knowledge/indexes/main/active"
        command = [*STAND_IN, "sync", "--watch"]
        report("`kp sync --watch`", saves(command, folder, pages, pointer.read_text, options.saves, found))
        if not options.alone:
            command = [install_peers(work / "peers"), PEERS / "with_cocoindex.py", model_folder()]
            run(*command, "--stand-in", cwd=folder, env=ENVIRONMENT | QUIET)
            versions = folder / "lancedb/passages.lance/_versions"
            seconds = saves([*command, "--live"], folder, pages, lambda: set(versions.iterdir()), options.saves)
            report("CocoIndex, live, with no gates", seconds)


if __name__ == "__main__":
    main()
