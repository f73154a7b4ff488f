"""What every engine must do."""

import os
import resource
from datetime import timedelta

import numpy as np
import pytest

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.rows import Filter, Period, Terms
from tests.engines.rows import NOW, batch, built, documents, engine_of, held, meta, row


@pytest.fixture
def engine(either_engine):
    return engine_of(either_engine)


def test_rows_and_vectors_read_back_as_written(engine):
    rich = Metadata(title="제목", fields={"line": 3, "tools": ["a", "b"]}, valid_to=NOW)
    given = batch([row("a", "one", metadata=rich, expires_at=NOW, heading_path=("A", "B")), row("b", "two")])
    engine.build(meta(engine, "g000001"), [given])
    index = engine.open("g000001")
    assert (index.meta, index.count(), held(index)) == (meta(engine, "g000001"), 2, given.rows)
    (only,) = index.read(["b"])
    np.testing.assert_allclose(only.vectors, given.vectors[1:], atol=1e-6)
    nearest = index.vector(given.vectors[1], Filter(), 2)
    assert [hit.score for hit in nearest] == pytest.approx([1, given.vectors[0] @ given.vectors[1]], abs=1e-4)


def test_an_empty_generation_answers_nothing(engine):
    index = built(engine, [])
    assert (index.count(), held(index), index.keyword("x", Filter(), 5)) == (0, [], [])
    assert index.vector(batch([None]).vectors[0], Filter(), 5) == []


def test_a_clone_holds_its_patch_and_leaves_its_parent_alone(engine):
    rows = [row(f"d{n}", f"word{n}", ordinal) for n in range(20) for ordinal in range(2)]
    parent = built(engine, rows)
    assert engine.can_clone("g000001")
    clone = built(engine, [row("d1", "fresh")], "g000002", base="g000001", without=["d1", "d2"])
    assert (parent.count(), clone.count()) == (40, 37)
    assert documents(parent.keyword("word1 word2 fresh", Filter(), 9)) == {"d1", "d2"}
    assert [hit.row.text for hit in clone.keyword("word1 word2 fresh", Filter(), 9)] == ["fresh"]
    assert "d2" not in documents(clone.vector(batch(rows).vectors[4], Filter(), 40))
    engine.drop("g000001")
    assert len(held(engine.open("g000002"))) == 37
    assert engine.generations() == ["g000002"]
    with pytest.raises(IndexGone):
        engine.open("g000001")


def test_a_long_chain_of_clones_equals_its_rows(engine):
    rows = {f"d{n}": row(f"d{n}", "first") for n in range(30)}
    built(engine, list(rows.values()))
    for n in range(2, 14):
        rows[f"d{n % 5}"] = patch = row(f"d{n % 5}", f"edit{n}")
        index = built(engine, [patch], f"g{n:06}", base=f"g{n - 1:06}", without=[patch.document_id])
    assert held(index) == sorted(rows.values(), key=lambda row: row.chunk_id)
    assert len(index.vector(batch([None]).vectors[0], Filter(), 99)) == index.count() == 30


def test_the_pointer_moves_only_from_where_it_is_expected(engine):
    built(engine, [row("a", "one")])
    built(engine, [row("a", "two")], "g000002")
    assert engine.active() is None
    assert engine.swap(None, "g000001")
    assert not engine.swap(None, "g000002")
    assert engine.swap("g000001", "g000002")
    assert not engine.swap("g000001", "g000001")
    assert engine.active() == "g000002"


@pytest.mark.parametrize(
    ("filter", "wanted"),
    [
        (Filter(must=(Terms("allow", frozenset(["group:hr", "x"])),)), {"b", "c"}),
        (Filter(must=(Terms("allow", frozenset(["Group:HR"])),)), set()),
        (Filter(must=(Terms("allow", frozenset()),)), set()),
        (Filter(must_not=(Terms("deny", frozenset(["user:kim"])), Terms("document_id", frozenset("a")))), {"b"}),
        (Filter(must_not=(Period("expires_at", end=NOW),)), {"a", "c"}),
        (Filter(must=(Period("expires_at", start=NOW),)), {"c"}),
    ],
)
def test_filters_hold_in_both_legs(engine, filter, wanted):
    rows = [
        row("a", "valve"),
        row("b", "valve", allow=("group:hr",), expires_at=NOW - timedelta(seconds=1)),
        row("c", "valve", allow=("group:hr", "group:it"), deny=("user:kim",), expires_at=NOW),
    ]
    index = built(engine, rows)
    assert documents(index.keyword("valve", filter, 9)) == wanted
    assert documents(index.vector(batch(rows).vectors[0], filter, 9)) == wanted


def test_keywords_suit_english_and_korean_and_are_never_syntax(engine):
    index = built(engine, [row("a", "장비는 무겁다"), row("b", "점검ㆍ교체ㆍ세척"), row("c", "Replacing the valves")])
    queries = {"장비": {"a"}, "교체": {"b"}, "replace VALVE": {"c"}, 'text:"valve* AND (-[': {"c"}, "*": set()}
    assert {query: documents(index.keyword(query, Filter(), 9)) for query in queries} == queries


def test_a_rare_permission_still_fills_k_close_to_an_exact_search(engine):
    given = batch([row(f"d{n}", "text") for n in range(10_000)])
    query = given.vectors[0]
    farthest = np.argsort(given.vectors @ query)[:100]
    for n in farthest:
        given.rows[n] = row(f"d{n}", "text", allow=("group:rare",))
    engine.build(meta(engine, "g000001"), [given])
    hits = engine.open("g000001").vector(query, Filter(must=(Terms("allow", frozenset(["group:rare"])),)), 20)
    assert len(hits) == 20
    assert len(documents(hits) & {f"d{n}" for n in farthest[-20:]}) >= 19


def test_a_filter_of_many_values_holds_in_a_large_index(engine):
    index = built(
        engine, [row(f"d{n}", "valve" + " pad" * (n // 200), text_digest=f"t{n % 1000}") for n in range(5000)]
    )

    def ids(*bounds):
        return frozenset(f"d{n}" for n in range(*bounds))

    for passing in (ids(0, 5000, 3), ids(4400, 5000), ids(1000, 5000)):  # among the best matches, and far from them
        others = Terms("document_id", ids(5000) - passing)
        for filter in (Filter(must=(Terms("document_id", passing),)), Filter(must_not=(others,))):
            hits = index.keyword("valve", filter, 20)
            assert len(documents(hits) & passing) == len(hits) == 20
            assert {int(key[1:]) // 200 for key in documents(hits)} == {min(int(key[1:]) for key in passing) // 200}
            copies = index.lookup(filter & Filter(must=(Terms("text_digest", frozenset(["t500"])),)), [0], 10)
            assert {copy.document_id for copy in copies} == ids(500, 5000, 1000) & passing
            assert len({found.document_id for found in index.lookup(filter, [0], 10)} & passing) == 10


def test_an_embedded_index_may_have_more_files_than_the_soft_limit_allows(synced):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    engine = synced.run().engine("main")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 20, limits[1]))  # noqa: PTH208
    try:
        assert sum(index.count() for index in [engine.open("g000001") for _ in range(50)]) == 150
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
