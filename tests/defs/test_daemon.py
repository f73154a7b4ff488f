"""The real daemon, OpenSearch and S3, with no command but `kp ui`."""

import json

import httpx
from opensearchpy import NotFoundError

from tests.project import ALARMS, TRAVEL
from tools.daemon import daemon

CHECKS = """{ assetCheckExecutions(assetKey: {path: ["index_generations"]}, checkName: "retrieval", limit: 1) {
    status } }"""
TICKS = """{ repositoriesOrError { ... on RepositoryConnection { nodes { sensors {
    sensorState { ticks(limit: 3) { skipReason } } } } } } }"""


def test_a_file_in_the_bucket_becomes_searchable_and_a_failed_gate_keeps_the_alias(
    deployed, s3, bucket, cluster, prefix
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
        serving = indexes_with("isolation")

        put("alarms.md", TRAVEL)
        running.wait_for(lambda: "FAILED" in ask(CHECKS), "the gate to fail", pause=1)
        running.wait_for(lambda: "waits: retrieval failed" in ask(TICKS), "the publish sensor to refuse", 60, pause=1)
        assert indexes_with("isolation") == serving == set(cluster.indices.get_alias(name=f"{prefix}-main"))
        assert not indexes_with("receipts")
