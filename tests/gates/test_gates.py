"""Each gate blocks a real fault, and the release before it keeps serving."""

import json
from copy import replace
from datetime import timedelta

import pytest

from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.gates.judge import judge
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import ReleaseRefused, UsageError
from knowledge_pipeline.model.rows import Batch
from knowledge_pipeline.model.words import count
from knowledge_pipeline.operations.publish import publish
from knowledge_pipeline.stages.index.stage import INDEX, candidate
from tests.project import ALARMS, HR_RULE, SALARY, TRAVEL, ingest


def plant(project, monkeypatch, fault):
    """Has the engine store something other than what it is given."""
    engine = type(project.run().engine("main"))
    build = engine.build
    monkeypatch.setattr(engine, "build", lambda self, meta, given, *rest: build(self, meta, map(fault, given), *rest))


def assert_blocked_by(project, gate, offender):
    project.through_dagster = True  # so that it is the asset checks that find the fault
    summary = project.sync()
    outcome = summary.collections["main"]
    assert [name for name, status in outcome.gates.items() if status == "failed"] == [gate]
    assert (outcome.published, outcome.active) == (False, "g000001")
    (blocked,) = summary.status["main"].blocked
    assert offender in {found.subject for found in blocked.offenders}
    with pytest.raises(ReleaseRefused, match=gate):
        publish(project.run(), "main")


def test_completeness_blocks_a_dropped_row(synced, monkeypatch):
    synced.write("manuals/alarms.md", ALARMS + "\nAnd log it.\n")
    with monkeypatch.context() as patch:
        plant(synced, patch, lambda given: Batch(given.rows[1:], given.vectors[1:]))
        assert_blocked_by(synced, "completeness", "manuals/alarms.md")
    with pytest.raises(UsageError, match="cannot be approved"):
        synced.approve()
    assert synced.sync(full=True).collections["main"].published


def test_summaries_count_in_plain_words(project):
    project.write("travel.md", TRAVEL)
    said = {verdict.gate: verdict.summary for verdict in project.sync().status["main"].verdicts}
    assert said["completeness"] == "1 document in 1 chunk" and said["structure"].startswith("1 chunk meets ")
    assert count(1200, "gold query", "gold queries") == "1,200 gold queries"


def test_completeness_blocks_a_wave_of_quarantines_until_approved(synced):
    for n in range(4):
        synced.write(f"broken{n}.txt", bytes(range(256)) * (n + 4))
    synced.write("new.md", "Tantalum is in stock.")
    assert_blocked_by(synced, "completeness", "broken0.txt")
    with pytest.raises(UsageError, match="reason"):
        synced.approve(reason="")
    with pytest.raises(UsageError, match="Did you mean 'completeness'"):
        synced.approve(kinds=["completness"])
    synced.approve()
    assert synced.sync().collections["main"].published
    assert synced.search("tantalum")


def test_an_override_of_structure_lasts(synced):
    synced.block("scan.txt")
    assert_blocked_by(synced, "structure", "scan.txt")
    synced.approve()
    synced.sync()
    synced.write("new.md", "An override outlasts a run that checks everything.")
    outcome = synced.sync(full=True).collections["main"]
    assert (outcome.published, outcome.gates["structure"]) == (True, "warned")


def test_structure_runs_the_users_own_expectations(synced):
    expectation = {"type": "expect_column_values_to_not_match_regex", "kwargs": {"column": "text", "regex": "DRAFT"}}
    shares = {"column": "format", "partition_object": {"values": ["markdown"], "weights": [1]}, "threshold": 0.1}
    with_scipy = {"type": "expect_column_kl_divergence_to_be_less_than", "kwargs": shares}
    (synced.root / "suite.json").write_text(json.dumps({"expectations": [expectation, with_scipy]}))
    synced.configure(collection='gates.expectations = "suite.json"')
    synced.write("new.md", "DRAFT: do not rely on this.")
    assert_blocked_by(synced, "structure", "new.md")
    assert [offender.subject for offender in synced.status().blocked[0].offenders] == ["new.md"]


def test_acl_parity_blocks_widened_rows_and_cannot_be_overridden(synced, monkeypatch):
    synced.configure(source=HR_RULE)
    synced.write("hr/salary.md", SALARY)
    plant(synced, monkeypatch, lambda given: replace(given, rows=[replace(r, allow=("everyone",)) for r in given.rows]))
    assert_blocked_by(synced, "acl_parity", "hr/salary.md")
    with pytest.raises(UsageError, match="cannot be approved"):
        synced.approve()
    assert not synced.search("zirconium")


def test_retrieval_blocks_a_lost_answer_while_restrictions_go_live(synced):
    gold = {"query": "how do I recover from E204", "relevant": ["manuals/alarms.md"], "quote": "isolation valve"}
    (synced.root / "gold.jsonl").write_text(json.dumps(gold))
    synced.configure(collection='gold = "gold.jsonl"')
    synced.write("manuals/alarms.md", "# Alarms\n\nThis page is being rewritten.\n")
    assert_blocked_by(synced, "retrieval", "manuals/alarms.md")

    synced.remove("travel.md")
    synced.sync()
    assert [row.text for row in synced.rows()] == ["Close the isolation valve.", "Top up the coolant reservoir."]
    synced.approve(reason="the rewrite is meant")
    assert synced.sync().collections["main"].published
    assert not synced.search("valve")


def test_freshness_blocks_a_candidate_that_leaves_out_overdue_changes(synced, monkeypatch):
    synced.write("travel.md", TRAVEL + "\nFirst edit.\n")
    ingest(run := synced.run())
    INDEX.run(run, "main")
    synced.write("travel.md", TRAVEL + "\nSecond edit.\n")
    ingest(synced.run())
    assert judge(Inspection(run, "main", candidate(run, "main")), "freshness")[0].status == "passed"
    monkeypatch.setattr("knowledge_pipeline.gates.freshness.utc_now", lambda: utc_now() + timedelta(hours=1))
    (verdict,) = judge(Inspection(run, "main", candidate(run, "main")), "freshness")
    assert (verdict.status, verdict.offenders[0].subject) == ("failed", "travel.md")
    with pytest.raises(ReleaseRefused, match="freshness failed"):
        publish(run, "main")


def test_publish_demands_a_verdict_from_every_gate(synced):
    synced.write("new.md", "Unjudged.")
    synced.write("draft.md", "Not yet.")
    synced.sidecar("draft.md", status="draft")
    ingest(run := synced.run())
    assert synced.status().not_in_force == 1  # the draft, and not the file that merely waits for a build
    INDEX.run(run, "main")
    judge(Inspection(run, "main", candidate(run, "main")), "completeness")
    with pytest.raises(ReleaseRefused, match="no verdict from structure, acl_parity, retrieval, freshness"):
        publish(run, "main")
    assert run.engine("main").active() == "g000001"
    assert synced.sync().collections["main"].generation == "g000002"


def test_a_missed_lag_target_and_a_rule_without_files_are_reported_and_block_nothing(synced):
    synced.configure(collection="gates.freshness_minutes = 0", source=HR_RULE)
    synced.write("travel.md", TRAVEL + "More.")
    summary = synced.sync()
    assert (summary.collections["main"].published, summary.collections["main"].gates["freshness"]) == (True, "warned")
    metrics = summary.status["main"].verdicts[-1].metrics
    assert 0 < metrics["capture_lag_p99_seconds"] < metrics["total_lag_p95_seconds"]
    assert (metrics["rollback_ready"], metrics["poison_events"]) == (1, 0)
    assert summary.status["main"].sources["docs"].unmatched_rules == ["hr/**"]


def test_a_renamed_or_deleted_gold_document_is_no_regression(synced):
    gold = [{"query": "E204", "relevant": ["manuals/alarms.md"]}, {"query": "receipts", "relevant": ["travel.md"]}]
    (synced.root / "gold.jsonl").write_text("\r\n\r\n".join(map(json.dumps, gold)), encoding="utf-8-sig")
    synced.configure(collection='gold = "gold.jsonl"')
    synced.move("manuals", "guides")
    synced.remove("travel.md")
    assert synced.sync().collections["main"].gates["retrieval"] == "passed"
    report = synced.kp_json("eval")
    assert (report["scores"]["ndcg"], [query["relevant"] for query in report["queries"]]) == (1, [["guides/alarms.md"]])


def test_retry_parses_a_quarantined_file_again(synced):
    synced.write("broken.txt", bytes(range(256)) * 8)
    synced.sync()
    assert synced.kp_json("retry", "--cause", "no such cause")["retried"] == []
    assert synced.kp_json("retry", "--cause", "utf-8", "--reason", "new codec")["retried"] == ["broken.txt"]
    synced.sync()
    store = synced.run().store
    assert [failure.attempts for failure in store.quarantine["default"].current()] == [2]
    assert [(d.reason, bool(d.decided_by)) for d in store.decisions["main"].current()] == [("new codec", True)]
