"""What only OpenSearch can get wrong. `test_engines` has what both engines must do."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from datetime import UTC, datetime
from threading import Barrier

import numpy as np
import pytest
from opensearchpy import AuthorizationException

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.engines.opensearch import client
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.rows import Filter, Period, Terms
from tests.engines.rows import NOW, batch, built, documents, held, meta, row
from tests.proxy import Answer

ROWS = [row(f"d{n}", f"valve word{n}") for n in range(6)]


@pytest.fixture
def engine(engine_at, opensearch):
    return engine_at(opensearch)


def test_an_index_is_write_blocked_names_its_model_and_is_cloned_while_yellow(engine, cluster):
    first = built(engine, ROWS)
    assert cluster.cluster.health(index=first.name)["status"] == "yellow"
    second = built(engine, [row("new", "fresh")], "g000002", base="g000001")
    settings = cluster.indices.get_settings(index=second.name, flat_settings=True)[second.name]["settings"]
    assert settings["index.number_of_replicas"] == "1"
    recovery = cluster.indices.recovery(index=second.name)[second.name]["shards"][0]
    assert recovery["type"] == "LOCAL_SHARDS"
    assert engine.swap(None, "g000002")
    described = cluster.indices.get_mapping(index=engine.alias)[second.name]["mappings"]["_meta"]
    assert (described["model"], described["query_prompt"], described["rows"]) == ("model", "q: ", 7)
    with pytest.raises(AuthorizationException, match="cluster_block"):
        cluster.index(index=engine.alias, body={"text": "stray"})


def test_awkward_values_and_every_bit_of_a_vector_survive_a_clone_and_a_merge(engine, cluster):
    fields = {"": 1, "a.b": "x", "a": 2.0, "vector": [0.1, 2], "big": 2**62, "yes": True, "none": [], "tiny": 1e-300}
    far = datetime(9999, 12, 31, 23, 59, 59, 999999, tzinfo=UTC)
    rows = [
        row("a", '"}\n{"delete":\u2028😀', metadata=Metadata(fields=fields), tags=("긴" * 20_000,), expires_at=far),
        row("b", "x" * 50_000, modified_at=datetime(1601, 1, 1, tzinfo=UTC), heading_path=("",)),
    ]
    built(engine, rows)
    index = built(engine, [row("c", "more")], "g000002", base="g000001")
    cluster.indices.forcemerge(index=index.name, max_num_segments=1)
    cluster.indices.refresh(index=index.name)
    (found,) = index.read(["a", "b"])
    assert found.rows == rows
    np.testing.assert_array_equal(found.vectors, batch(rows).vectors)
    assert documents(index.keyword("delete", Filter(must=(Period("expires_at", start=NOW),)), 5)) == {"a"}


def test_reads_and_filters_pass_the_servers_limits_on_several_shards(engine_at, opensearch):
    index = built(engine_at(opensearch, shards=2), [row(f"d{n}", "valve") for n in range(10_050)])
    assert len({found.chunk_id for found in held(index)}) == index.count() == 10_050
    many = frozenset([*(f"absent{n}" for n in range(70_000)), "d1", "d2"])
    assert [found.document_id for found in held(index, many)] == ["d1", "d2"]
    only, but = Filter(must=(Terms("document_id", many),)), Filter(must_not=(Terms("document_id", many),))
    assert documents(index.vector(batch([None]).vectors[0], only, 9)) == {"d1", "d2"}
    assert index.keyword("valve", only & but, 9) == []
    longest = "valve " + "".join(chr(0xAC00 + n) for n in range(9_990))
    assert len(index.keyword(longest, Filter(), 5)) == 5


@pytest.mark.parametrize("expected", [None, "g000001"])
def test_of_two_swaps_that_saw_the_same_alias_one_wins(engine_at, proxy, cluster, expected):
    engine, both_looked = engine_at(proxy.address), Barrier(2)
    for name in ("g000001", "g000002", "g000003"):
        built(engine, [], name)
    assert not expected or engine.swap(None, expected)

    def hold(request):
        if request.path == "/_aliases":
            both_looked.wait()

    proxy.rule = hold
    with ThreadPoolExecutor() as pool:
        won = list(pool.map(lambda name: engine.swap(expected, name), ["g000002", "g000003"]))
    assert sorted(won) == [False, True]
    assert list(cluster.indices.get_alias(name=engine.alias)) == [engine.index_name("g000002" if won[0] else "g000003")]


def test_a_swap_whose_answer_is_lost_is_told_from_one_that_never_arrived(engine_at, proxy):
    engine = engine_at(proxy.address)
    built(engine, [])
    proxy.rule = lambda request: Answer(504) if request.path == "/_aliases" else None
    with pytest.raises(PipelineError, match="504"):
        engine.swap(None, "g000001")
    proxy.rule = lambda request: proxy.forward(request) and Answer(504) if request.path == "/_aliases" else None
    assert engine.swap(None, "g000001")


def test_two_projects_with_one_prefix_leave_each_other_alone(engine_at, opensearch):
    first, second = engine_at(opensearch), engine_at(opensearch)
    built(first, ROWS)
    built(second, ROWS[:1])
    built(first, ROWS, "g000002")
    assert first.swap(None, "g000001")
    for attempt in (second.active, lambda: second.swap(None, "g000001"), lambda: built(second, ROWS, "g000003")):
        with pytest.raises(UsageError, match="Choose another `prefix`"):
            attempt()
    assert second.generations() == ["g000001"]
    second.drop("g000001")
    second.drop("g000002")
    assert (first.active(), first.generations(), first.open("g000001").count()) == (
        "g000001",
        ["g000001", "g000002"],
        6,
    )


def test_an_index_with_another_owner_in_its_meta_is_neither_listed_nor_dropped(engine, cluster):
    name = engine.index_name("g000001")
    cluster.indices.create(index=name, body={"mappings": {"_meta": {"store": "another"}}})
    assert engine.generations() == []
    with pytest.raises(UsageError, match="did not make"):
        engine.drop("g000001")
    assert cluster.indices.exists(index=name)


@pytest.mark.parametrize("fault", ["deleted", "closed", "short of a row"])
def test_a_damaged_index_is_gone(engine, cluster, fault):
    index = built(engine, ROWS)
    if fault == "short of a row":
        cluster.indices.put_settings(index=index.name, body={"index.blocks.write": False})
        cluster.delete(index=index.name, id="d0-0", refresh=True)
    else:
        (cluster.indices.delete if fault == "deleted" else cluster.indices.close)(index=index.name)
    with pytest.raises(IndexGone):
        index.count()
    assert not engine.can_clone("g000001")


def test_a_clone_that_was_not_finished_is_not_served_and_can_be_built_again(engine):
    def dying():
        raise KeyboardInterrupt
        yield

    built(engine, ROWS)
    with pytest.raises(KeyboardInterrupt):
        engine.build(meta(engine, "g000002"), dying(), "g000001")
    with pytest.raises(IndexGone, match="did not finish"):
        engine.open("g000002")
    assert built(engine, [], "g000002", base="g000001", without=["d0"]).count() == 5


def test_an_index_that_is_deleted_during_its_build_is_not_sealed(engine):
    def batches():
        engine.drop("g000001")
        yield batch(ROWS)

    with pytest.raises(PipelineError, match="deleted while"):
        engine.build(meta(engine, "g000001"), batches())


def test_deleted_rows_that_pile_up_end_the_cloning(engine):
    built(engine, [row(f"d{n}", "valve") for n in range(100)])
    built(engine, [], "g000002", base="g000001", without=[f"d{n}" for n in range(40)])
    assert (engine.can_clone("g000001"), engine.can_clone("g000002")) == (True, False)


@pytest.mark.parametrize("status", [400, 403, 404])
def test_rows_are_copied_where_the_server_offers_no_clone(engine_at, proxy, status):
    engine = engine_at(proxy.address)
    proxy.rule = lambda request: Answer(status) if "/_clone/" in request.path else None
    built(engine, ROWS)
    index = built(engine, [row("d1", "fresh")], "g000002", base="g000001", without=["d1", "d2"])
    assert held(index) == [ROWS[0], row("d1", "fresh"), *ROWS[3:]]
    np.testing.assert_array_equal(next(index.read(["d5"])).vectors, batch(ROWS).vectors[5:])
    assert not engine.can_clone("g000002")


def rejecting(proxy, status, kind, times):
    """Fails the first item of a bulk request, and passes the others on."""
    left = iter(range(times))

    def rule(request):
        if "/_bulk" in request.path and next(left, None) is not None:
            action, _, rest = request.body.split(b"\n", 2)
            items = json.loads(proxy.forward(replace(request, body=rest)).body)["items"] if rest else []
            failed = {**json.loads(action)["index"], "status": status, "error": {"type": kind, "reason": "its text"}}
            return Answer.json(200, {"items": [{"index": failed}, *items]})
        return None

    return rule


def test_a_busy_item_is_sent_again_alone(engine_at, proxy):
    proxy.rule = rejecting(proxy, 429, "rejected_execution_exception", times=2)
    assert held(built(engine_at(proxy.address), ROWS)) == ROWS
    assert [request.body.count(b"\n") // 2 for request in proxy.requests if "/_bulk" in request.path] == [6, 1, 1]


@pytest.mark.parametrize(("status", "kind"), [(429, "rejected_execution_exception"), (400, "mapper_parsing_exception")])
def test_an_item_that_keeps_failing_fails_the_build(engine_at, proxy, monkeypatch, status, kind):
    monkeypatch.setattr(client, "BULK_PAUSES", (0, 0))
    proxy.rule, engine = rejecting(proxy, status, kind, times=99), engine_at(proxy.address)
    with pytest.raises(PipelineError, match=f"d0-0 .*{kind}") as error:
        built(engine, ROWS)
    assert "its text" not in str(error.value)
    with pytest.raises(IndexGone):
        engine.open("g000001")


def test_a_search_of_only_some_shards_is_an_error_and_a_busy_server_is_asked_again(engine_at, proxy):
    index = built(engine_at(proxy.address), ROWS)
    faults = [Answer(429), Answer(502)]
    proxy.rule = lambda request: faults.pop() if faults else None
    assert len(index.keyword("valve", Filter(), 9)) == 6

    def partial(request):
        answer = json.loads(proxy.forward(request).body)
        return Answer.json(200, {**answer, "_shards": {"total": 2, "successful": 1, "failed": 1}})

    proxy.rule = partial
    with pytest.raises(PipelineError, match="only a part"):
        index.keyword("valve", Filter(), 9)


def test_finding_the_active_generation_takes_one_request(engine_at, proxy):
    engine = engine_at(proxy.address)
    built(engine, [])
    engine.swap(None, "g000001")
    proxy.requests.clear()
    assert (engine.active(), len(proxy.requests)) == ("g000001", 1)
