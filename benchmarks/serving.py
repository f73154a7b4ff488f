"""Whether `kp serve` holds a request rate, at rest and while `kp sync` builds and publishes a release.

It runs on the project of the latency benchmark, over loopback, with an API key. Requests leave on a fixed schedule
whether or not earlier ones are answered, and their time counts from when they were due. The server, the sync and
this client share the machine.
"""

import argparse
import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks._large import ENVIRONMENT, STAND_IN
from benchmarks.latency import CALLER, KP, build, pages_of, questions

_ANSWER_SECONDS = 10  # a later answer counts as an error
_EDITED = 10


class Outcome(NamedTuple):
    seconds: float
    generation: str | None
    error: str | None


class Client:
    """Bare HTTP/1.1 on kept connections: a full client would take a good share of the CPU that is being measured."""

    def __init__(self, port: int, key: str, queries: list[str]) -> None:
        self._port, self._key, self._queries = port, key, cycle(queries)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def request(self, line: str, body: bytes = b"") -> bytes:
        self._idle = [pair for pair in self._idle if not pair[0].at_eof()]  # the server closes idle ones
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        headers = f"Host: localhost\r\nAuthorization: Bearer {self._key}\r\nContent-Length: {len(body)}"
        try:
            writer.write(f"{line} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            answer = await reader.readexactly(int(head.partition("content-length:")[2].split()[0]))
            if (status := head.split()[1]) != "200":
                raise ValueError(f"status {status}")
        except BaseException:
            writer.close()
            raise
        self._idle.append((reader, writer))
        return answer

    async def search(self) -> dict:
        body = json.dumps({"query": next(self._queries)}).encode()
        return json.loads(await self.request("POST /v1/collections/main/search", body))

    async def timed(self, due: float) -> Outcome:
        generation = error = None
        try:
            found = await asyncio.wait_for(self.search(), _ANSWER_SECONDS)
            generation, error = found["generation"], None if found["hits"] else "no hits"
        except (OSError, EOFError, ValueError) as failure:
            error = str(failure) or type(failure).__name__
        return Outcome(time.perf_counter() - due, generation, error)


async def load(name: str, client: Client, rate: float, is_over: Callable[[float], bool]) -> list[Outcome]:
    started, sent = time.perf_counter(), []
    for number in count():
        if is_over(number / rate):
            break
        due = started + number / rate
        await asyncio.sleep(due - time.perf_counter())
        sent.append(asyncio.create_task(client.timed(due)))
    outcomes = await asyncio.gather(*sent)
    seconds, errors = time.perf_counter() - started, Counter(o.error for o in outcomes if o.error)
    cells = [
        name,
        f"{seconds:.0f}",
        f"{(len(outcomes) - errors.total()) / seconds:.1f}",
        ", ".join(f"{times} ({error})" for error, times in errors.items()) or "0",
        *(f"{ms:.0f}" for ms in np.percentile([outcome.seconds for outcome in outcomes], [50, 95, 99]) * 1000),
        ", ".join(sorted({outcome.generation for outcome in outcomes if outcome.generation})),
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return outcomes


async def through_a_release(client: Client, folder: Path, rate: float, limit: float) -> list[Outcome]:
    for file in sorted((folder / "docs").rglob("*.md"))[:_EDITED]:
        file.write_text(f"{file.read_text('utf-8')}\nThis page was revised as {secrets.token_hex(4)}.\n", "utf-8")
    sync = subprocess.Popen([*STAND_IN, "sync"], cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    last_seen = 0.0

    def is_over(seconds: float) -> bool:
        nonlocal last_seen
        last_seen = seconds if sync.poll() is None else last_seen
        return seconds > min(limit, last_seen + 3)

    try:
        return await load("through a release", client, rate, is_over)
    finally:
        sync.kill()
        sync.wait()


async def measure(client: Client, folder: Path, options: argparse.Namespace) -> bool:
    """Whether every request was answered and the release went live meanwhile."""
    for _ in range(30):
        await client.search()
    state = json.loads(await client.request("GET /v1/collections/main/status"))["status"]
    print(f"{state['chunks']:,} chunks; {options.rate:g} hybrid searches a second, k = 10, with an access filter\n")
    print("| Phase | Seconds | Answers/s | Errors | p50 ms | p95 ms | p99 ms | Generations |\n" + "|---" * 8 + "|")
    outcomes = await load("at rest", client, options.rate, lambda seconds: seconds >= options.seconds)
    outcomes += await through_a_release(client, folder, options.rate, options.limit)
    return not any(o.error for o in outcomes) and len({o.generation for o in outcomes}) > 1


@contextmanager
def server(config: Path, key: str, more: str = "") -> Iterator[int]:
    """`more` goes into the key's table."""
    own = config.with_name("serving.toml")
    table = f'[server.keys.load]\nenv = "KP_LOAD_KEY"\noperator = true\nprincipals = {json.dumps(CALLER)}\n'
    own.write_text(f"{config.read_text()}\n{table}{more}")
    command = [KP, "serve", "--config", str(own), "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, env={**os.environ, "KP_LOAD_KEY": key}, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline().rpartition(b":")[2])
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chunks", type=int, default=100_000, help="at least this many")
    parser.add_argument("--work", type=Path, help="keep the project in this folder, or use the one that is there")
    parser.add_argument("--rate", type=float, default=100, help="requests a second")
    parser.add_argument("--seconds", type=float, default=15, help="of load before the release")
    parser.add_argument("--limit", type=float, default=120, help="seconds that the release may take")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pages, folder, key = pages_of(options.data), (options.work or Path(scratch)).absolute(), secrets.token_hex(16)
        with server(build(folder, pages, options.chunks), key) as port:
            held = asyncio.run(measure(Client(port, key, questions(pages, 2000)), folder, options))
    if not held:
        sys.exit("Requests failed, or the release did not go live in time.")


if __name__ == "__main__":
    main()
