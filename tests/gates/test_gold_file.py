"""A gold line is asked or reported, unless its document was rightly taken away."""

import json

from tests.project import HR_RULE, SALARY, TRAVEL


def write_gold(project, *lines):
    (project.root / "gold.jsonl").write_text("\n".join(json.dumps(line) if line else "" for line in lines))
    project.configure(source=HR_RULE, collection='gold = "gold.jsonl"')


def test_a_line_that_could_never_be_asked_is_reported_by_its_number(project):
    project.write("travel.md", TRAVEL)
    project.write("hr/salary.md", SALARY)
    write_gold(
        project,
        {"query": "receipts", "relevant": ["travel.md"]},
        None,
        {"query": "anything", "relevant": []},
        {"query": "salary", "relevant": ["hr/salary.md"], "as": "group:rh"},
        {"query": "money", "relevant": ["travel.md", "hr/salary.md"], "as": []},
        {"query": " ", "relevant": ["travel.md"]},
    )
    for shown in (project.kp("sync").stdout, project.kp("eval").stdout):
        assert [n for n in range(1, 7) if f"gold.jsonl, line {n}" in shown] == [3, 4, 5, 6], shown
    assert {verdict.gate: verdict.status for verdict in project.status().verdicts}["retrieval"] == "warned"
    report = project.kp_json("eval")
    assert sorted(query["query"] for query in report["queries"]) == ["money", "receipts"]
    assert [warning["line"] for warning in report["warnings"]] == [3, 4, 5, 6]
    assert "hr/salary.md" in report["warnings"][1]["problem"]


def test_a_document_that_was_closed_deleted_or_purged_is_left_out_silently(project):
    names = ("kept.md", "closed.md", "deleted.md", "purged.md")
    for name in names:
        project.write(name, f"The receipts of {name}.")
    write_gold(project, *({"query": name, "relevant": [name], "as": "group:staff"} for name in names))
    project.sync()
    for name in ("closed.md", "purged.md"):
        project.sidecar(name, allow=["group:hr"])
    project.remove("deleted.md")
    project.sync()
    project.kp("purge", "purged.md", "--reason", "asked for", "--yes")
    project.write("travel.md", TRAVEL)
    assert project.sync().collections["main"].gates["retrieval"] == "passed"
    report = project.kp_json("eval")
    assert ([query["query"] for query in report["queries"]], report["warnings"]) == (["kept.md"], [])
