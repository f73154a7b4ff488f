"""A project as its operator has it: files, `kp` and `KnowledgeBase`. It alone here imports from the product."""

import io
import json
import random
import re
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import polars as pl
import pytest

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.cli import main
from knowledge_pipeline.model.errors import PipelineError as PipelineError
from knowledge_pipeline.store.table import Partition
from tests.project import PlainJobs

HR = "group:hr"
ONE_MORE_LINE = "\nOne more line was added on a laptop.\n"


def cases(names, by_id):
    return pytest.mark.parametrize(names, list(by_id.values()), ids=list(by_id))


def sentences(seed, count):
    """Made-up words, so that texts of different seeds have nothing in common."""
    pick = random.Random(seed).choice

    def word():
        return "".join(pick("bdfgklmnprstv") + pick("aeiou") for _ in range(3))

    return [" ".join(word() for _ in range(9)).capitalize() + "." for _ in range(count)]


def about(word, length=10):
    """A document of one chunk. The word stands in no other document, and a search for it tells who reads this one."""
    title, *lines = sentences(word, length + 1)
    return f"# {title[:13]}\n\nThe code word is {word}.\n\n" + "\n".join(lines) + "\n"


def table(header, values):
    return f"{header}\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def rule(match, **values):
    return table("[[sources.docs.rules]]", {"match": match, **values})


def source(name, uri, allow, collection="main"):
    return table(f"[sources.{name}]", {"collection": collection, "uri": uri, "allow": allow})


HR_RULE = rule("hr/**", allow=[HR])


def numbering_from(first):
    """Stands for a store that has had so many generations."""
    count = Partition.count
    return patch.object(
        Partition, "count", lambda self: count(self) + (first - 1) * (self.table.name == "index_generations")
    )


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def said(self):
        return self.out + self.err


class Site:
    """One collection, `main`, with one source, `docs`. Paths are relative to that source."""

    through_dagster = False

    def __init__(self, root, top):
        self.root, self.docs, self.config = root, root / "docs", root / "knowledge.toml"
        self.docs.mkdir(parents=True)
        self.top, self.last_sync = top, None
        self.configure(HR_RULE)

    def configure(self, *tables, **keys):
        """Rewrites knowledge.toml with these keys in the source's table, and these tables after it."""
        docs = {"collection": "main", "uri": "docs", "allow": ["everyone"], **keys}
        self.config.write_text(
            table("", self.top) + "[collections.main]\n" + table("[sources.docs]", docs) + "\n".join(tables)
        )

    def forbid(self, word):
        """Writes a suite that fails on the word, and returns the table that names it."""
        kwargs = {"column": "text", "regex": word}
        suite = {"expectations": [{"type": "expect_column_values_to_not_match_regex", "kwargs": kwargs}]}
        (self.root / "suite.json").write_text(json.dumps(suite))
        return table("[collections.main.gates]", {"expectations": "suite.json"})

    def write(self, path, content):
        file = self.docs / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def sidecar(self, path, **values):
        self.write(f"{path}.metadata.json", json.dumps(values))

    def remove(self, *paths):
        for path in paths:
            (self.docs / path).unlink()

    def move(self, old, new):
        (self.docs / new).parent.mkdir(parents=True, exist_ok=True)
        (self.docs / old).rename(self.docs / new)

    def kp(self, *arguments, status=0):
        """Runs the command in this process, which saves its imports. With `status=None` any exit status will do."""
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            chdir(self.root),
            redirect_stdout(out),
            redirect_stderr(err),
            patch.multiple(sys, argv=["kp", *arguments], stdin=io.StringIO()),
            patch("knowledge_pipeline.defs.in_process.Jobs", PlainJobs),
            # These two would outlast the command.
            patch("knowledge_pipeline.cli.app.end_soon_after_ctrl_c"),
            patch("os.nice"),
        ):
            code = main._run()
        done = Done(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
        assert status in (None, done.status), f"`kp {' '.join(arguments)}` exits {done.status}:\n{done.said}"
        return done

    def json(self, *arguments, status=0):
        return json.loads(self.kp(*arguments, "--json", status=status).out)

    def sync(self, *arguments, status=0):
        self.last_sync = self.kp("sync", *arguments, status=status)
        return self.last_sync

    def sync_anyhow(self, *arguments):
        """For a sync after an accident: what readers get is asserted first, and the exit status after that."""
        return self.sync(*arguments, status=None)

    def approve(self, kind):
        self.kp("approve", "--kind", kind, "--reason", "checked")
        self.sync()

    def status(self):
        return self.json("status")["collections"]["main"]

    def quarantined(self):
        return {finding["path"]: finding["reason"] for finding in self.status()["quarantined"]}

    def assert_held(self, kind, *paths):
        """The last sync asked for a person, and these paths alone are held, each with a cause and a command."""
        assert self.last_sync.status == 3, f"the sync holds nothing:\n{self.last_sync.said}"
        findings = [finding for finding in self.status()["held"] if finding["kind"] == kind]
        assert {finding["path"] for finding in findings} == set(paths), findings
        for finding in findings:
            assert finding["reason"] and f"--kind {kind}" in finding["next_action"], finding
        return findings

    def open(self):
        return KnowledgeBase.open(self.config, "main")

    def hits(self, word, *principals, base=None, **options):
        """The passages that hold the word, from both the keyword and the vector search."""
        base = base or self.open()
        found = [base.search(word, principals, 100, mode, **options).hits for mode in ("keyword", "vector")]
        return [hit for hits in found for hit in hits if word in hit.text]

    def finds(self, word, *principals, **options):
        """The paths at which this caller is shown the word, copies included."""
        return {shown.path for hit in self.hits(word, *principals, **options) for shown in (hit, *hit.copies)}

    def stale(self, word):
        """Whether the word, which must serve, is marked as overtaken."""
        hits = self.hits(word)
        assert hits, f"{word} does not serve"
        (marked,) = {hit.stale_since is not None for hit in hits}
        return marked

    def stored(self, word):
        """The files of the local store that hold the word, once tables are decoded."""
        found = []
        for file in filter(Path.is_file, (self.root / ".knowledge").rglob("*")):
            data = file.read_bytes()
            if data.endswith((b"PAR1", b"ARROW1")):
                read = pl.read_parquet if data.endswith(b"PAR1") else pl.read_ipc
                data = repr(read(io.BytesIO(data)).to_dicts()).encode()
            if word.encode() in data:
                found.append(file.relative_to(self.root).as_posix())
        return found


def alias_finds(client, alias, word, *principals):
    """What an application finds that has copied its search function from the manual."""
    manual = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    names = {}
    exec(re.search(r"```python\n(def search\(client.*?)```", manual, re.DOTALL)[1], names)
    return {row["path"] for row in names["search"](client, alias, word, principals) if word in row["text"]}
