"""Every `kp` command as a whole process, once, at a small and a large size. Documents have stand-in vectors."""

import json
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress

import httpx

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
from benchmarks._retrieval_sets import KP

# The stand-in imports the encoder at once, which would be charged to commands that never load it.
_MAY_ENCODE_DOCUMENTS = {"sync", "eval", "verify", "replay", "rollback", "revoke", "purge", "reembed"}


def until_it_answers(folder, command, route):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    started, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([KP, command, "--port", str(port)], cwd=folder, env=ENVIRONMENT, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}{route}", trust_env=False).raise_for_status()
                    return time.perf_counter() - started
                time.sleep(0.05)
            raise SystemExit(f"kp {command} ended before it answered.")
        finally:
            process.terminate()


def until_mcp_answers(folder):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "timer", "version": "1"}}
    started, pipes = time.perf_counter(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([KP, "mcp"], cwd=folder, env=ENVIRONMENT, **pipes) as process:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), file=process.stdin)
        process.stdin.flush()
        assert "result" in json.loads(process.stdout.readline())
        return time.perf_counter() - started


def timings(folder):
    def kp(*given):
        return timed([*(STAND_IN if given[0] in _MAY_ENCODE_DOCUMENTS else [KP]), *given], folder, statuses=(0, 3))

    pages = pages_to_edit(folder)
    first, second, last = (page.relative_to(folder / "docs").as_posix() for page in (*pages[:2], pages[-1]))
    kp("sync")
    yield "init", kp("init", "docs", "--config", "another.toml").seconds
    (folder / "another.toml").unlink()
    yield "sync, no change", kp("sync").seconds
    edit(pages[0])
    yield "plan", kp("plan").seconds
    yield "sync, an edit", (synced := kp("sync", "--json")).seconds
    active = json.loads(synced.output)["collections"]["main"]["active"]
    yield "search", kp("search", "restore a snapshot").seconds
    for command in ("status", "eval", "generations", "diff", "duplicates", "verify", "retire"):
        yield command, kp(command).seconds
    yield "explain", kp("explain", first).seconds
    yield "diff, a document", kp("diff", first).seconds
    yield "replay", kp("replay", active).seconds
    yield "rollback", kp("rollback").seconds
    yield "approve", kp("approve").seconds
    yield "retry", kp("retry").seconds
    yield "reembed, without the model's own time", kp("reembed").seconds
    for command, subjects, undo in (
        ("relate", ("copy", first, second), "--undo"),
        ("hold", (first,), "--lift"),
        ("revoke", (first,), "--lift"),
        ("purge", (last, "--yes"), "--lift"),
    ):
        yield command, kp(command, *subjects).seconds
        kp(command, *subjects, undo)
    kp("sync")
    yield "serve, until it answers", until_it_answers(folder, "serve", "/health")
    yield "mcp, until it answers", until_mcp_answers(folder)
    yield "ui, until it answers", until_it_answers(folder, "ui", "/server_info")


def main():
    options, seconds = arguments(__doc__, [10_000, 100_000]).parse_args(), defaultdict(list)
    with work_folder(options) as work:
        for chunks in options.chunks:
            for name, taken in timings(project(options.data, work, chunks)[0]):
                seconds[name].append(f"{taken:.1f}")
                print(f"{chunks:,} chunks, {name}: {taken:.1f} s", file=sys.stderr)
    heading("`kp`", *(f"{chunks:,} chunks, s" for chunks in options.chunks))
    for name, cells in seconds.items():
        row(name, *cells)


if __name__ == "__main__":
    main()
