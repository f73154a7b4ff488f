"""Projects of any size, made from the OpenSearch documentation, and timing `kp` in them."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from math import nan
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.latency import CONFIG, pages_of

STAND_IN = [sys.executable, "-m", "benchmarks._stand_in"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}
_CHARACTERS_A_CHUNK = 760
_WORD = re.compile(r"(?<= )([a-z]{3,})(?= )")
_SWAPPED_AMONG = 12


class Timed(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float  # the resident sizes of all its processes, added up
    output: str


def timed(command, folder, statuses=(0,)):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, used, peak = time.perf_counter(), sum(os.times()[2:4]), 0
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=output, stderr=errors)
        with ThreadPoolExecutor(1) as pool:
            ended, root = pool.submit(process.wait), psutil.Process(process.pid)
            while not wait([ended], 0.5).done:
                with suppress(psutil.Error):
                    peak = max(peak, sum(one.memory_info().rss for one in (root, *root.children(recursive=True))))
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if process.returncode not in statuses:
            sys.exit(f"{command} failed:\n{output.read()}{errors.read()}")
        return Timed(seconds, sum(os.times()[2:4]) - used, peak >> 20, output.read())


def write_corpus(data, folder, chunks):
    """In each copy of the pages, words swap with others that are about as common. So no two chunks are the same."""
    pages = {path: _WORD.split(text) for path, text in pages_of(data).items()}
    words = [word for word, _ in Counter(word for parts in pages.values() for word in parts[1::2]).most_common()]
    left, copy = chunks * _CHARACTERS_A_CHUNK, 0
    while left > 0:
        copy += 1
        shuffle, swapped = random.Random(copy), {}
        for start in range(0, len(words), _SWAPPED_AMONG):
            group = words[start : start + _SWAPPED_AMONG]
            swapped.update(zip(group, shuffle.sample(group, len(group)), strict=True))
        for path in shuffle.sample(sorted(pages), len(pages)):
            parts = pages[path].copy()
            parts[1::2] = map(swapped.get, parts[1::2])
            text = re.sub(r"(?m)^(# .*)$", rf"\1 {copy}", "".join(parts), count=1)
            (file := folder / "docs" / f"site{copy}" / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
            if (left := left - len(text)) <= 0:
                break
    (folder / "knowledge.toml").write_text(CONFIG)


def project(data, work, chunks):
    """A synced project of about this many chunks, with the figures of its first build. One in `work` is reused."""
    folder = work / str(chunks)
    if not (folder / "knowledge.toml").exists():
        write_corpus(data, folder, chunks)
    if not (record := folder / "first-build.json").exists():
        resumed = (folder / ".knowledge").exists()  # the rest of an interrupted build is no first build
        built = timed([*STAND_IN, "sync", "--json"], folder)
        record.write_text(json.dumps([nan, nan, nan, built.output] if resumed else built))
    return folder, Timed(*json.loads(record.read_text()))


def pages_to_edit(folder):
    """Pages of ordinary length that everyone may read, in a fixed order."""
    pages = sorted(page for page in (folder / "docs/site1").rglob("*.md") if 3000 < page.stat().st_size < 9000)
    return [page for page in pages if not re.search("_security|_api-reference", str(page))]


def edit(page):
    """Adds a paragraph, and returns a word that only it has."""
    word = "".join(random.choices("bcdfghklmnprtvwz", k=12))
    with page.open("a", encoding="utf-8") as file:
        file.write(f"\n\nThis setting is also known as {word}.\n")
    return word


def arguments(description, chunks):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chunks", type=int, nargs="+", default=chunks, help="about this many")
    parser.add_argument("--work", type=Path, help="keeps what is built between runs")
    return parser


@contextmanager
def work_folder(options):
    with tempfile.TemporaryDirectory() as scratch:
        yield (options.work or Path(scratch)).resolve()


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
