"""Edits, moves, access changes, deletes, blocked releases, rollbacks and history searches, against a simple model."""

import os
from contextlib import suppress
from dataclasses import dataclass, field

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import NotFound, UsageError
from knowledge_pipeline.operations.revoke import revoke
from knowledge_pipeline.operations.rollback import rollback
from tests.project import Project, ingest

NAMES = ("ash", "birch", "cedar")
CALLERS = ("user:a", "user:b")
GRANTS = st.sampled_from([["everyone"], ["user:a"], ["user:b"], list(CALLERS)])
DOCUMENTS = st.sampled_from(NAMES)


@dataclass
class Document:
    path: str
    edition: int = 0
    allow: list = field(default_factory=lambda: ["everyone"])
    revoked: set = field(default_factory=set)
    deleted: bool = False

    def admits(self, caller):
        return not self.deleted and caller not in self.revoked and ("everyone" in self.allow or caller in self.allow)


class Corpus(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.project, self.steps = Project(folder), 0
        self.documents = {name: Document(f"{name}.md") for name in NAMES}
        self.blocked = self.rolled_back = False
        self.moments, self.citations = [], {}
        self.project.write("anchor.md", "Unrelated words, so that the source is never empty.")
        for name in NAMES:
            self.write(name)
        self.project.sync()
        self.moments.append(utc_now())
        self.reader = self.project.open()

    def write(self, name):
        document = self.documents[name]
        self.project.write(document.path, f"{name} tree edition {document.edition}")
        self.project.sidecar(document.path, id=name, allow=document.allow)

    def erase(self, name):
        for suffix in ("", ".metadata.json"):
            (self.project.docs / (self.documents[name].path + suffix)).unlink(missing_ok=True)

    def sync(self):
        self.steps += 1
        ingest(self.project.run())
        for caller in CALLERS:  # before any release, when only the overlay stands in the way
            self.check(self.reader.search("tree", [caller], 20, "keyword").hits, caller)
        self.project.sync()
        self.moments.append(utc_now())

    def check(self, found, caller):
        named = {item.text.split()[0] for item in found} & set(NAMES)
        assert all(self.documents[name].admits(caller) for name in named)

    @rule(name=DOCUMENTS, edit=st.booleans(), move=st.booleans(), allow=st.none() | GRANTS)
    def change_or_restore(self, name, edit, move, allow):
        document = self.documents[name]
        self.erase(name)
        document.edition += edit
        document.path = f"folder{self.steps}/{name}.md" if move else document.path
        document.allow, document.deleted = allow or document.allow, False
        self.write(name)
        self.sync()

    @rule(name=DOCUMENTS, allow=GRANTS)
    def change_access(self, name, allow):
        self.change_or_restore(name, False, False, allow)

    @rule(name=DOCUMENTS)
    def delete(self, name):
        self.erase(name)
        self.documents[name].deleted = True
        self.sync()

    @rule(name=DOCUMENTS, caller=st.sampled_from(CALLERS))
    def revoke(self, name, caller):
        revoke(self.project.run(), "main", name, caller)
        self.documents[name].revoked.add(caller)

    @precondition(lambda self: not self.blocked)
    @rule()
    def block(self):
        self.project.write("scan.txt", f"\ufffd\ufffd\ufffd\ufffd {self.steps} " * 9)
        self.blocked = True
        self.sync()

    @rule(back=st.integers(1, 4))
    def roll_back(self, back):
        released = [r.generation for r in self.project.run().generations("main").releases() if r.step == "published"]
        with suppress(UsageError):
            rollback(self.project.run(), "main", released[-back:][0])
            self.rolled_back = True

    @precondition(lambda self: self.blocked or self.rolled_back)
    @rule()
    def resume(self):
        (self.project.docs / "scan.txt").unlink(missing_ok=True)
        self.project.approve(kinds=["rollback"])
        self.blocked = self.rolled_back = False
        self.sync()

    @invariant()
    def nobody_reads_what_was_taken_away(self):
        for caller in CALLERS:
            allowed = {name for name, document in self.documents.items() if document.admits(caller)}
            now = self.reader.search("tree", [caller], 20, "hybrid").hits
            past = [self.reader.search("tree", [caller], 20, "keyword", as_of=at).hits for at in self.moments[::3]]
            in_the_index = [row for row in self.project.rows() if row.access.permits({caller, "everyone"})]
            for found in (now, *past, in_the_index):
                self.check(found, caller)
            self.citations |= {hit.text.split()[0]: hit.citation for hit in now if "tree" in hit.text}
            for name in self.citations.keys() - allowed:
                with suppress(NotFound):
                    raise AssertionError(self.reader.cite(self.citations[name], [caller]))
            if not (self.blocked or self.rolled_back):
                current = {(self.documents[n].path, f"{n} tree edition {self.documents[n].edition}") for n in allowed}
                assert {(hit.path, hit.text) for hit in now if "tree" in hit.text} == current


def test_what_is_taken_away_stays_away_through_a_block_a_rollback_and_a_return(tmp_path):
    """The orders that matter most, which a short random run may not reach."""
    corpus = Corpus(tmp_path)
    for step, *given in (
        (corpus.change_or_restore, "ash", True, True, None),
        (corpus.block,),
        (corpus.change_access, "ash", ["user:a"]),
        (corpus.delete, "birch"),
        (corpus.resume,),
        (corpus.revoke, "cedar", "user:b"),
        (corpus.change_or_restore, "cedar", True, True, list(CALLERS)),
        (corpus.roll_back, 99),
        (corpus.change_or_restore, "birch", True, False, ["user:b"]),
        (corpus.resume,),
    ):
        step(*given)
        corpus.nobody_reads_what_was_taken_away()
        assert corpus.rolled_back or step != corpus.roll_back


def test_no_sequence_of_changes_leaks(tmp_path_factory):
    """KP_TEST_LEAK_RUNS asks for a longer search."""
    runs = int(os.environ.get("KP_TEST_LEAK_RUNS", "2"))
    quick = settings(
        max_examples=runs,
        stateful_step_count=5 * min(runs, 4),
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Corpus(tmp_path_factory.mktemp("corpus")), settings=quick)
