"""The retrieval gate and `kp eval` measure what a user's search returns."""

import json

import pytest

from knowledge_pipeline.encoder.reranker import Reranker
from knowledge_pipeline.operations.evaluate import evaluate
from tests.project import ALARMS, TRAVEL


def measured(project, query, *relevant, search="", more="", **line):
    (project.root / "gold.jsonl").write_text(json.dumps({"query": query, "relevant": relevant, **line}))
    project.configure(collection=f'gold = "gold.jsonl"\n{search}', more=more)
    project.sync()
    return evaluate(project.run(), "main").scores


@pytest.fixture
def reranked(monkeypatch):
    """The queries that a reranker was given. It likes receipts, whatever is asked."""
    queries = []

    def scores(self, query, passages):
        queries.append(query)
        return [float("Receipts" in passage) for passage in passages]

    monkeypatch.setattr(Reranker, "scores", scores)
    return queries


def test_the_reranker_decides_the_order(synced, reranked):
    assert measured(synced, "isolation valve", "travel.md")["mrr"] == 0.5
    assert measured(synced, "isolation valve", "travel.md", search='search.reranker = "stand-in"')["mrr"] == 1


def test_probes_do_not_wait_for_the_reranker(project, reranked):
    project.configure(collection='search.reranker = "stand-in"')
    project.write("travel.md", TRAVEL)
    assert project.sync().collections["main"].gates["retrieval"] == "passed"
    assert not reranked and project.search("receipts") and reranked


def test_synonyms_reword_the_query(synced):
    (synced.root / "synonyms.txt").write_text("alarms => receipts repaid within thirty days travel\n")
    assert measured(synced, "alarms", "travel.md")["mrr"] == 0.5
    scores = measured(synced, "alarms", "travel.md", search='search.synonyms = "synonyms.txt"')
    assert (synced.search("alarms", mode="hybrid", k=10)[0].path, scores["mrr"]) == ("travel.md", 1)


def test_a_document_that_another_crowds_out_is_not_found(project):
    project.write("travel.md", TRAVEL)
    project.write("valves.md", "".join(f"# Valve {n}\n\nClose the isolation valve {n}.\n\n" for n in range(12)))
    assert measured(project, "isolation valve", "travel.md")["recall"] == 1
    assert measured(project, "isolation valve", "travel.md", search="search.per_document = 10")["recall"] == 0


def test_copies_take_one_place_and_each_counts_as_found(synced):
    (synced.root / "wiki").mkdir()
    (synced.root / "wiki/official.md").write_text(ALARMS)
    wiki = '[sources.wiki]\ncollection = "main"\nuri = "wiki"\nallow = ["everyone"]\nauthority = 5\n'
    for relevant in (["manuals/alarms.md"], ["official.md"], ["manuals/alarms.md", "official.md"]):
        scores = measured(synced, "isolation valve", *relevant, more=wiki, quote="Close the isolation valve")
        assert set(scores.values()) == {1}
    assert measured(synced, "isolation valve", "travel.md", more=wiki)["mrr"] == 0.5
