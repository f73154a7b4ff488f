"""How long `kp revoke` takes to hold, for a running reader and on the alias, while a long build is running.

Times run from the start of the `kp revoke` process. The targets are 1 s and 5 s.
"""

import argparse
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from opensearchpy import OpenSearch

from benchmarks._retrieval_sets import KP
from benchmarks.daemon import document
from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.model.clock import utc_now
from tools import servers

_POLL_SECONDS, _PATIENCE_SECONDS = 0.05, 300


def wait_until(condition: Callable[[], object]) -> float:
    """The clock time at which it was seen to hold."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting after {_PATIENCE_SECONDS} s.")
        time.sleep(_POLL_SECONDS)
    return utc_now().timestamp()


def one_revoke(config: Path, reader: KnowledgeBase, cluster: OpenSearch, alias: str, number: int) -> dict[str, float]:
    path = f"unit-{number}.md"

    def unread() -> bool:
        return all(hit.path != path for hit in reader.search(f"secret{number}", mode="keyword").hits)

    def unlisted() -> bool:
        return not cluster.count(index=alias, body={"query": {"term": {"path": path}}})["count"]

    if unread() or unlisted():
        sys.exit(f"{path} is not served before its revoke.")
    with ThreadPoolExecutor() as pool:
        for_reader, on_alias = pool.submit(wait_until, unread), pool.submit(wait_until, unlisted)
        started = utc_now().timestamp()
        subprocess.run([KP, "revoke", path, "--config", config], check=True, stdout=subprocess.DEVNULL)
        returned = utc_now().timestamp()
    decided = reader.store.decisions["main"].current()[-1].decided_at.timestamp()
    return {
        "A running reader": for_reader.result() - started,
        "A running reader, from the decision's timestamp": for_reader.result() - decided,
        "The alias": on_alias.result() - started,
        "The command returns": returned - started,
    }


def measure(address: str | None, documents: int, arriving: int, revokes: int) -> list[dict[str, float]]:
    with ExitStack() as stack:
        root, prefix = Path(stack.enter_context(TemporaryDirectory())), f"bench{uuid.uuid4().hex[:12]}"
        address = address or stack.enter_context(servers.opensearch())
        cluster = stack.enter_context(OpenSearch(address, timeout=120))
        stack.callback(cluster.indices.delete, index=f"{prefix}*")
        (config := root / "knowledge.toml").write_text(
            f'index = "{address}"\nopensearch.prefix = "{prefix}"\n[collections.main]\n'
            '[sources.docs]\ncollection = "main"\nuri = "docs"\nallow = ["everyone"]\n'
        )
        (root / "docs").mkdir()

        def write(numbers: range) -> None:
            for number in numbers:
                (root / f"docs/unit-{number}.md").write_bytes(document(number, f"secret{number}"))

        write(range(documents))
        subprocess.run([KP, "sync", "--config", config], check=True, stdout=subprocess.DEVNULL)
        reader = KnowledgeBase.open(config)
        chunks = reader.store.chunks.version()
        write(range(documents, documents + arriving))
        build = stack.enter_context(subprocess.Popen([KP, "sync", "--config", config], stdout=subprocess.DEVNULL))
        stack.callback(build.terminate)
        wait_until(lambda: reader.store.chunks.version() > chunks)  # embedding comes next, and takes every core
        results = [one_revoke(config, reader, cluster, f"{prefix}-main", number) for number in range(revokes)]
        if build.poll() is not None:
            sys.exit("The build ended before the last revoke. Raise --arriving.")
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not needed: the documents are generated")
    parser.add_argument("--documents", type=int, default=100, help="that serve")
    parser.add_argument("--arriving", type=int, default=4000, help="documents for the build")
    parser.add_argument("--revokes", type=int, default=5)
    parser.add_argument("--opensearch", metavar="URL", help="a running server; without it, one is started")
    given = parser.parse_args()
    results = measure(given.opensearch, given.documents, given.arriving, given.revokes)
    print(f"{given.revokes} revokes among {given.documents:,} documents, while {given.arriving:,} more are synced\n")
    print("| Until it holds for | Fastest | Median | Slowest |\n|---|---|---|---|")
    for name in results[0]:
        seconds = [result[name] for result in results]
        print(f"| {name} |", *(f"{pick(seconds):.2f} s |" for pick in (min, statistics.median, max)))


if __name__ == "__main__":
    main()
