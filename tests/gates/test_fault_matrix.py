"""Planted faults, on both engines. For each, the right gate blocks and the release before it keeps serving.

All faults meet the same pending change, so one project for each engine serves them all.
"""

import json
from contextlib import ExitStack
from copy import replace
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import pytest

from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.judge import CHECKS, judge
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import ReleaseRefused
from knowledge_pipeline.model.rows import Batch, Filter
from knowledge_pipeline.operations.publish import publish
from knowledge_pipeline.stages.index.build import Draft, build_generation
from knowledge_pipeline.stages.parse import attempts
from knowledge_pipeline.store.content import Content
from knowledge_pipeline.store.registry import Registry
from tests.project import ALARMS, HR_RULE, SALARY, TRAVEL, ingest
from tests.stages.test_identity_invariants import upgraded_parser

EDITED = "manuals/alarms.md"
SECRET = "hr/salary.md"


class Candidate:
    """The draft of a sound candidate, which a fault then spoils."""

    def __init__(self, project, patches):
        self.run, self.patches = project.run(), patches
        self.engine, self.active = self.run.engine("main"), self.run.active("main")
        registry = Registry.newest(self.run.store, "main", self.run.now)
        self.held = {e.path: e for e in self.run.generations("main").entries(self.active).values()}
        self.wanted = {entry.path: entry for entry in registry.served()[0].values()}
        self.updates = {e.document_id: e for path, e in self.wanted.items() if e != self.held.get(path)}
        self.updates[self.held["old.md"].document_id] = None
        self.cursor = registry.cursor

    def patch(self, target, name, wrap):
        self.patches.enter_context(patch.object(target, name, wrap(getattr(target, name))))

    def spoil_batches(self, spoil):
        self.patch(self.engine, "build", lambda build: lambda meta, given, *rest: build(meta, map(spoil, given), *rest))

    def spoil_rows(self, of, **values):
        self.spoil_batches(lambda b: replace(b, rows=[replace(r, **values) if r.path == of else r for r in b.rows]))

    def spoil_chunks(self, **values):
        def spoiled(chunks):
            return lambda *given: {key: [replace(c, **values) for c in own] for key, own in chunks(*given).items()}

        self.patch(Content, "chunks", spoiled)

    def spoil_entry(self, of, **values):
        self.updates[self.wanted[of].document_id] = replace(self.wanted[of], **values)

    def build(self):
        draft = Draft("content", self.active, self.updates, self.active.manifest.contracts, self.cursor, self.cursor)
        return build_generation(self.run, "main", draft)


def dropped_row(c):
    c.spoil_batches(lambda given: Batch(given.rows[:-1], given.vectors[:-1]))


def swapped_row_with_equal_counts(c):
    c.spoil_batches(lambda b: replace(b, rows=[*b.rows[:-1], replace(b.rows[-1], chunk_id="chk_other")]))


def altered_text(c):
    c.spoil_rows(EDITED, text="Open the isolation valve.")


def deleted_document_left_in_the_engine(c):
    gone = c.held["old.md"].document_id

    def sparing(build):
        return lambda meta, given, base, out, spread: build(meta, given, base, set(out) - {gone}, spread)

    c.patch(c.engine, "build", sparing)


def stale_revision(c):
    del c.updates[c.wanted[EDITED].document_id]


def document_left_out(c):
    del c.updates[c.wanted[SECRET].document_id]


def missing_access_field(c):
    c.spoil_rows(SECRET, allow=())


def widened_access_field(c):
    c.spoil_rows(SECRET, allow=("everyone",))


def dropped_deny(c):
    c.spoil_rows(SECRET, deny=())


def access_wider_than_the_registry(c):
    c.spoil_entry(SECRET, access=c.wanted[EDITED].access)


def filter_ignored_by_vector_search(c):
    index = type(c.engine.open(c.active.generation))
    c.patch(index, "vector", lambda vector: lambda self, query, filter, k: vector(self, query, Filter(), k))


def deny_ignored_by_keyword_search(c):
    index = type(c.engine.open(c.active.generation))
    c.patch(index, "keyword", lambda old: lambda self, query, filter, k: old(self, query, Filter(must=filter.must), k))


def shuffled_vectors(c):
    c.spoil_batches(lambda given: replace(given, vectors=np.roll(given.vectors, 1, axis=0)))


def unnormalized_vectors(c):
    c.patch(Content, "vectors", lambda vectors: lambda *given: vectors(*given) * 1.02)


def oversized_chunk(c):
    c.spoil_chunks(tokens=100_000)


def citation_off_its_text(c):
    c.spoil_chunks(spans=())


def wrong_model(c):
    c.patch(LocalEncoder, "encode_documents", lambda encode: lambda *given: encode(*given)[:, ::-1])


def search_that_finds_nothing(c):
    index = type(c.engine.open(c.active.generation))
    for leg in ("keyword", "vector"):
        c.patch(index, leg, lambda old: lambda self, *a: old(self, *a) if self.meta.generation == "g000001" else [])


def outdated_candidate(c):
    c.cursor = replace(c.cursor, sources={"docs": c.active.manifest.content.sources["docs"] - 1})
    c.updates = {entry.document_id: None for entry in c.held.values()}


def overdue_change_left_out(c):
    c.cursor, c.updates = c.active.manifest.content, {}
    c.patches.enter_context(patch("knowledge_pipeline.gates.freshness.utc_now", lambda: utc_now() + timedelta(hours=1)))


MATRIX = {
    dropped_row: "completeness",
    swapped_row_with_equal_counts: "completeness",
    altered_text: "completeness",
    deleted_document_left_in_the_engine: "completeness",
    stale_revision: "completeness",
    document_left_out: "completeness",
    missing_access_field: "acl_parity",
    widened_access_field: "acl_parity",
    dropped_deny: "acl_parity",
    access_wider_than_the_registry: "acl_parity",
    filter_ignored_by_vector_search: "acl_parity",
    deny_ignored_by_keyword_search: "acl_parity",
    shuffled_vectors: "structure",
    unnormalized_vectors: "structure",
    oversized_chunk: "structure",
    citation_off_its_text: "structure",
    wrong_model: "retrieval",
    search_that_finds_nothing: "retrieval",
    outdated_candidate: "freshness",
    overdue_change_left_out: "freshness",
}


def failed_gates(project, fault):
    with ExitStack() as patches:
        candidate = Candidate(project, patches)
        fault(candidate)
        generation = candidate.build()
        seen = Inspection(candidate.run, "main", generation)
        failed = [verdict for verdict in judge(seen, *CHECKS) if verdict.status == "failed"]
        assert all(verdict.offenders and verdict.next_action for verdict in failed)
        if failed:
            patches.enter_context(patch("knowledge_pipeline.operations.publish.candidate", lambda *_: generation))
            with pytest.raises(ReleaseRefused, match=failed[0].gate):
                publish(candidate.run, "main")
    candidate.engine.drop(generation.generation)
    return [verdict.gate for verdict in failed]


def test_the_right_gate_blocks_each_fault(either_engine):
    project = either_engine
    (project.root / "gold.jsonl").write_text(
        json.dumps({"query": "when are receipts repaid", "relevant": ["travel.md"]})
    )
    project.configure(source=HR_RULE + 'deny = ["user:kim"]', collection='gold = "gold.jsonl"')
    for path, text in {EDITED: ALARMS, "travel.md": TRAVEL, "old.md": "Soon gone."}.items():
        project.write(path, text)
    project.sync()
    project.write(EDITED, ALARMS + "\nThen log it.\n")
    project.write(SECRET, SALARY)
    project.remove("old.md")
    ingest(project.run())

    assert failed_gates(project, lambda candidate: None) == []
    found = {fault.__name__: failed_gates(project, fault) for fault in MATRIX}
    assert found == {fault.__name__: [gate] for fault, gate in MATRIX.items()}
    assert project.run().engine("main").active() == "g000001"


def test_an_emptied_parse_is_blocked_by_structure(either_engine, monkeypatch):
    project = either_engine
    project.write("travel.md", TRAVEL)
    project.sync()
    outcome = attempts._outcome
    monkeypatch.setattr(attempts, "_outcome", lambda *given: replace(outcome(*given), elements=()))
    with upgraded_parser():
        (blocked,) = project.sync().status["main"].blocked
    assert (blocked.kind, blocked.offenders[0].subject) == ("structure", "travel.md")
    assert project.search("receipts")
