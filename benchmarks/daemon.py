"""Change-to-searchable under the real daemon with default settings: from writing a file to finding its new word."""

import argparse
import math
import os
import random
import statistics
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.model.errors import PipelineError
from tools import servers
from tools.daemon import daemon

_PARTS = "valve pump filter heater sensor nozzle gasket bearing relay chiller".split()
_SENSOR_LOOP_SECONDS = 5
_STOP_SECONDS = 10


def document(number: int, word: str = "unchanged") -> bytes:
    chosen = random.Random(number)
    sections = (
        f"## Step {step}\n\nInspect the {chosen.choice(_PARTS)} of unit {number} after {chosen.randrange(9000)} hours, "
        f"and replace the {chosen.choice(_PARTS)} if its reading exceeds {chosen.randrange(900)}.\n"
        for step in range(1, 5)
    )
    return "\n".join([f"# Unit {number}\n\nThe code word is {word}.\n", *sections]).encode()


def local(root: Path, stack: ExitStack):
    (root / "docs").mkdir()
    return "", "docs", lambda name, data: (root / "docs" / name).write_bytes(data)


def deployed(root: Path, stack: ExitStack):
    index, address = stack.enter_context(servers.opensearch()), stack.enter_context(servers.s3())
    os.environ.update(servers.s3_environment(address))
    client = servers.s3_client(address)
    client.create_bucket(Bucket="bench")
    top = f'store = "s3://bench/store"\nindex = "{index}"\n'
    return top, "s3://bench/docs", lambda name, data: client.put_object(Bucket="bench", Key=f"docs/{name}", Body=data)


def measure(shape, documents: int, minutes: float) -> list[float]:
    deadline = time.monotonic() + 60 * minutes - _STOP_SECONDS
    with ExitStack() as stack:
        root = Path(stack.enter_context(TemporaryDirectory()))
        top, uri, write = shape(root, stack)
        config = root / "knowledge.toml"
        config.write_text(
            f'{top}[collections.main]\n[sources.docs]\ncollection = "main"\nuri = "{uri}"\nallow = ["everyone"]\n'
        )
        for number in range(documents):
            write(f"unit-{number}.md", document(number))
        running, base = stack.enter_context(daemon(config)), KnowledgeBase.open(config)

        def wait_for(word: str) -> None:
            def found() -> bool:
                try:
                    return any(word in hit.text for hit in base.search(word, mode="keyword", k=1).hits)
                except PipelineError:  # before the first release
                    return False

            running.wait_for(found, word, seconds=1800, pause=0.4)

        wait_for("unchanged")
        seconds = []
        while not seconds or time.monotonic() + _SENSOR_LOOP_SECONDS + max(seconds) < deadline:
            change = len(seconds)
            time.sleep(2 * change % _SENSOR_LOOP_SECONDS)  # spreads the changes over the sensors' cycle
            word, number, started = f"w{uuid.uuid4().hex[:10]}", change % documents, time.monotonic()
            write(f"unit-{number}.md", document(number, word))
            wait_for(word)
            seconds.append(time.monotonic() - started)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not needed: the documents are generated")
    parser.add_argument("--minutes", type=float, default=4, help="it makes as many changes as fit, and at least one")
    parser.add_argument("--documents", type=int, default=100)
    parser.add_argument("--deployed", action="store_true", help="on OpenSearch and S3 servers, which it starts")
    given = parser.parse_args()
    seconds = sorted(measure(deployed if given.deployed else local, given.documents, given.minutes))
    p95 = seconds[math.ceil(0.95 * len(seconds)) - 1]
    shape = "S3 and OpenSearch" if given.deployed else "Folder and embedded engine"
    print("| Shape | Documents | Changes | Fastest | Median | p95 (nearest rank) |\n|---|---|---|---|---|---|")
    figures = " | ".join(f"{value:.1f} s" for value in (seconds[0], statistics.median(seconds), p95))
    print(f"| {shape} | {given.documents:,} | {len(seconds)} | {figures} |")


if __name__ == "__main__":
    main()
