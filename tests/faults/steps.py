"""Notices each durable write of this process, from outside the product."""

import functools
import os
import re
import sys

import deltalake
from deltalake.table import TableOptimizer

_ON_DISK = {"os.link": 1, "os.rename": 1, "os.remove": 0, "shutil.rmtree": 0}  # which argument is the target
_REQUEST = re.compile(rb"(PUT|POST|DELETE) (\S+) HTTP/")
_NOT_DURABLE = re.compile(r"/locks/|\.lock$|/dagster/|/_search|/embeddings$|/\.[0-9a-f]{32}$")
_watchers = []


def _note(action, target):
    if not _NOT_DURABLE.search(target):
        for watcher in _watchers:
            watcher(f"{action} {target}")


def _noting(owner, name):
    original = getattr(owner, name)

    @functools.wraps(original)
    def noted(subject, *arguments, **options):
        table = getattr(subject, "table", subject)
        _note(name, "table " + str(getattr(table, "table_uri", table)).rstrip("/").rpartition("/")[2])
        return original(subject, *arguments, **options)

    setattr(owner, name, noted)


def notice_commits():
    """deltalake writes from Rust, where no audit hook sees it. Call this before the product is imported."""
    _noting(deltalake, "write_deltalake")
    _noting(TableOptimizer, "compact")
    for name in ("delete", "vacuum", "create_write_transaction"):
        _noting(deltalake.DeltaTable, name)


def watch(root, watcher):
    """Calls `watcher` before each write. Of the many files that a clone links, the first two stand for all."""
    linked = []

    def audit(event, arguments):
        if event in _ON_DISK and (target := os.fsdecode(arguments[_ON_DISK[event]])).startswith(root):
            linked.append(event == "os.link" and "/indexes/" in target)
            if linked[-3:] != [True] * 3:
                _note(event, target.removeprefix(root))
        elif event == "open" and str(arguments[0]).endswith("seal.json") and "w" in str(arguments[1]):
            _note("seal", str(arguments[0]).removeprefix(root).removesuffix("/seal.json"))
        elif event == "http.client.send" and isinstance(arguments[1], bytes) and (sent := _REQUEST.match(arguments[1])):
            _note(sent[1].decode(), sent[2].decode().partition("?")[0])

    _watchers.append(watcher)
    sys.addaudithook(audit)
