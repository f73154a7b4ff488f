"""The real daemon, OpenSearch and S3, with no command but `kp ui`."""

import json

import httpx
from opensearchpy import NotFoundError

from tests.defs.automation import Automation
from tests.project import ALARMS, TRAVEL
from tools.daemon import daemon

CHECKS = """{ assetCheckExecutions(assetKey: {path: ["index_generations"]}, checkName: "retrieval", limit: 1) {
    status } }"""


def test_a_file_in_the_bucket_becomes_searchable_and_a_failed_gate_keeps_the_alias(
    deployed, s3, bucket, cluster, prefix, monkeypatch
):
    def put(name, text):
        s3.put_object(Bucket=bucket, Key=f"docs/{name}", Body=text.encode())

    def indexes_with(word):
        try:
            hits = cluster.search(index=f"{prefix}-main", body={"query": {"match": {"words": word}}})["hits"]["hits"]
        except NotFoundError:
            return set()
        return {hit["_index"] for hit in hits}

    def ask(query):
        return httpx.post(f"{running.address}/graphql", json={"query": query}, timeout=60, trust_env=False).text

    deployed.configure(uri=f"s3://{bucket}/docs", collection='gold = "gold.jsonl"')
    (deployed.root / "gold.jsonl").write_text(json.dumps({"query": "isolation valve", "relevant": ["alarms.md"]}))
    for number in range(3):  # rivals for the gold query
        put(f"valve-{number}.md", f"# Pipe {number}\n\nPipe {number} has a valve of {number + 20} millimetres.\n")
    put("alarms.md", ALARMS)
    with daemon(deployed.config) as running:
        running.wait_for(lambda: indexes_with("isolation"), "the first release")
        running.wait_for(lambda: "SUCCEEDED" in ask(CHECKS), "the UI to show the gate")
    serving = indexes_with("isolation")

    put("alarms.md", TRAVEL)
    monkeypatch.setattr("knowledge_pipeline.defs.background.WAIT_SECONDS", 120)
    auto = Automation(deployed)  # the same sensors and jobs, without a process for each run
    auto.settle()
    checks = [check for result in auto.results for check in result.get_asset_check_evaluations()]
    assert [check.check_name for check in checks if not check.passed] == ["retrieval"]
    auto.tick("publish_sensor")
    assert "waits: retrieval failed" in auto.said
    assert indexes_with("isolation") == serving == set(cluster.indices.get_alias(name=f"{prefix}-main"))
    assert not indexes_with("receipts")
