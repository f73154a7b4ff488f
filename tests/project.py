"""A project in a temporary folder, driven as a user would drive it."""

import json
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.defs.sync import sync
from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.judge import judge, unjudged
from knowledge_pipeline.operations import decisions
from knowledge_pipeline.operations.plan import INGEST, RELEASE
from knowledge_pipeline.operations.status import collection_status
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.workers.run import Run

KP = str(Path(sys.executable).with_name("kp"))
MODES = ("keyword", "vector", "hybrid")
HR_RULE = '[[sources.docs.rules]]\nmatch = "hr/**"\nallow = ["group:hr"]\n'

ALARMS = "# Alarms\n\n## E204\n\nClose the isolation valve.\n\n## E101\n\nTop up the coolant reservoir.\n"
TRAVEL = "# Travel\n\nReceipts are repaid within thirty days.\n"
SALARY = "# Salary\n\nThe band for senior engineers is called zirconium.\n"


def ingest(run, source="docs", after_identify=None):
    capture(run, source)
    for stage in INGEST:
        stage.run(run, source)
        if after_identify and stage.name == "identify":
            after_identify(run, run.settings.sources[source].collection)


def build_and_judge(run, collection="main"):
    for stage in RELEASE:
        stage.run(run, collection)
    if waiting := candidate(run, collection):
        judge(Inspection(run, collection, waiting), *unjudged(run, collection, waiting))


class PlainJobs(nullcontext):
    """Calls what the Dagster jobs call. Recording two runs takes longer than all the work of a small sync."""

    def __init__(self, run, after_identify):
        super().__init__(self)
        self._jobs = {
            "ingest": partial(ingest, run, after_identify=after_identify),
            "release": partial(build_and_judge, run),
        }

    def execute(self, job, partition):
        self._jobs[job](partition)


class Project:
    """One collection, `main`, with one source, `docs`."""

    through_dagster = False

    def __init__(self, root, **top):
        self.root, self.docs, self.config = root, root / "docs", root / "knowledge.toml"
        self.docs.mkdir(parents=True)
        self.top = top
        self.configure()

    def configure(self, *, source="", collection="", more="", allow=("everyone",), uri="docs"):
        """Rewrites knowledge.toml. The arguments are TOML for the source's table, the collection's, and the end."""
        top = "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.top.items())
        self.config.write_text(
            f"{top}[collections.main]\n{collection}\n"
            f'[sources.docs]\ncollection = "main"\nuri = "{uri}"\nallow = {json.dumps(list(allow))}\n{source}\n{more}\n'
        )

    def write(self, path, content):
        file = self.docs / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def sidecar(self, path, **values):
        self.write(f"{path}.metadata.json", json.dumps(values))

    def block(self, path="blocker.txt"):
        """Adds a file that fails an expectation, which blocks releases until it is removed."""
        forbidden = {"type": "expect_column_values_to_not_match_regex", "kwargs": {"column": "text", "regex": "BLOCKS"}}
        (self.root / "suite.json").write_text(json.dumps({"expectations": [forbidden]}))
        self.configure(collection='gates.expectations = "suite.json"')
        self.write(path, "This file BLOCKS the release.")

    def remove(self, path):
        (self.docs / path).unlink()

    def move(self, old, new):
        (self.docs / new).parent.mkdir(parents=True, exist_ok=True)
        (self.docs / old).rename(self.docs / new)

    def run(self, **options):
        return Run(Store(load_settings(self.config)), **options)

    def sync(self, *, release=True, errors=False, **options):
        run = self.run(**options)
        with nullcontext() if self.through_dagster else patch("knowledge_pipeline.defs.in_process.Jobs", PlainJobs):
            summary = sync(run, list(run.settings.collections), release=release)
        assert bool(summary.errors) == errors, summary.errors
        return summary

    def status(self):
        return collection_status(self.run(), "main")

    def approve(self, *globs, kinds=(), reason="checked"):
        return decisions.approve(self.run(), "main", globs, kinds, reason)

    def open(self):
        return KnowledgeBase.open(self.config, "main")

    def search(self, query, *principals, mode="keyword", k=50, **options):
        return self.open().search(query, principals, k, mode, **options).hits

    def paths(self, query, *principals, **options):
        return {hit.path for hit in self.search(query, *principals, **options)}

    def rows(self):
        """All that the active index holds, whoever may read it."""
        engine = self.run().engine("main")
        rows = [row for batch in engine.open(engine.active()).read() for row in batch.rows]
        return sorted(rows, key=lambda row: (row.path, row.ordinal))

    def document_id(self, path):
        (document_id,) = {row.document_id for row in self.rows() if row.path == path}
        return document_id

    def kp(self, *arguments, status=0):
        """Runs the installed command in a process of its own."""
        done = subprocess.run([KP, *arguments], cwd=self.root, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def kp_json(self, *arguments, status=0):
        return json.loads(self.kp(*arguments, "--json", status=status).stdout)


def changes(summary):
    """The counts of a sync that are not zero, without `unchanged`."""
    return {kind: count for kind, count in summary.documents.items() if count and kind != "unchanged"}
