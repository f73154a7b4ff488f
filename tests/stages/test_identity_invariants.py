"""The six invariants of identity, as properties, and one day in the life of a manual."""

from contextlib import contextmanager
from copy import replace
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from knowledge_pipeline.model import formats
from knowledge_pipeline.stages.chunk.stage import CHUNK
from tests.project import MODES, changes
from tests.registered import Registered, event, prose


def examples(count):
    return settings(max_examples=count, suppress_health_check=[HealthCheck.function_scoped_fixture])


seeds = st.integers(0, 10**6)
paths = st.lists(st.text("abc가나 +%-", min_size=1, max_size=5), min_size=1, max_size=3).map(
    lambda parts: "/".join(f"x{part}" for part in parts) + ".md"
)
changes_of_a_page = st.one_of(
    seeds.map(lambda seed: ("upsert", {"text": prose(seed, 1), "title": str(seed)})),
    st.sampled_from(["a", "b"]).map(lambda name: ("access", {"allow": [f"group:{name}"]})),
    st.sampled_from(["draft", "approved"]).map(lambda status: ("metadata", {"status": status})),
    paths.map(lambda path: ("move", {"path": path})),
    st.sampled_from([("delete", {}), ("restore", {})]),
)
histories = st.lists(changes_of_a_page, min_size=3, max_size=8).map(
    lambda steps: [
        event("upsert", "page", 0, path="start.md", text=prose(0, 1)),
        *(event(kind, "page", n, **data) for n, (kind, data) in enumerate(steps, 1)),
    ]
)


@pytest.fixture
def new(tmp_path_factory):
    def project(**settings):
        made = Registered(tmp_path_factory.mktemp("project"))
        made.configure(**settings)
        return made

    return project


@contextmanager
def upgraded_parser():
    markdown = formats.FORMATS["markdown"]
    try:
        with patch.dict(formats.FORMATS, markdown=replace(markdown, revision=markdown.revision + 1)):
            formats.parser_contracts.cache_clear()
            yield
    finally:
        formats.parser_contracts.cache_clear()


def state(project):
    return {path: (e.version.raw_digest, e.access, e.version.metadata) for path, e in project.served().items()}


@examples(5)
@given(st.lists(paths, min_size=2, max_size=4, unique=True), seeds)
def test_a_rename_keeps_the_version_and_the_representation(new, route, seed):
    project = new()
    project.write(route[0], prose(seed))
    project.identify()
    first = project.objects()[route[0]]
    for old, path in pairwise(route):
        project.move(old, path)
        assert project.identify() == {path: "renamed"}
        row = project.objects()[path]
        assert (row.source_object_id, row.version) == (first.source_object_id, first.version)


@examples(5)
@given(histories, st.integers(1, 3))
def test_events_that_are_delivered_again_add_nothing(new, history, times):
    project = new(uri="inbox:inbox")
    project.send(*history)
    project.identify()
    store = project.run().store
    tables = (store.snapshots, store.canonical, store.versions)
    before = [table.version() for table in tables]
    project.send(*history * times, *({**sent, "id": "resent"} for sent in history), file="again.jsonl")
    project.identify()
    assert [table.version() for table in tables] == before
    assert {row.outcome for row in project.events() if row.file == "again.jsonl"} == {"late"}


@examples(4)
@given(seeds, st.none() | st.sampled_from(["8", "B"]))
def test_a_new_parser_gives_a_new_representation_of_the_same_version(new, seed, revision):
    project = new()
    project.write("a.md", prose(seed))
    project.sidecar("a.md", revision=revision)
    project.identify()
    before = project.objects()["a.md"].version
    with upgraded_parser():
        project.identify()
    after = project.objects()["a.md"].version
    assert after.representation_id != before.representation_id
    assert (after.document_version_id, after.metadata) == (before.document_version_id, before.metadata)


@examples(8)
@given(histories.flatmap(lambda history: st.tuples(st.just(history), st.permutations(history))))
def test_late_events_never_undo_newer_ones(new, orders):
    in_order, shuffled = new(uri="inbox:inbox"), new(uri="inbox:inbox")
    in_order.send(*orders[0])
    in_order.identify()
    for batch in (orders[1][:2], orders[1][2:3], orders[1][3:]):
        shuffled.send(*batch)
        shuffled.identify()
    assert state(shuffled) == state(in_order)


@examples(5)
@given(st.lists(st.tuples(seeds, st.integers(1, 14)), min_size=2, max_size=4), st.data())
def test_a_new_section_keeps_the_ids_of_the_other_chunks(new, sections, data):
    project, texts = new(), [f"## Part {n}\n\n{prose(*section)}" for n, section in enumerate(sections)]

    def chunk_ids():
        project.write("a.md", "# Manual\n\n" + "".join(texts))
        project.identify()
        CHUNK.run(run := project.run(), "docs")
        rows = run.store.chunks["default", "docs"].current()
        current = project.objects()["a.md"].version.representation_id
        return {row.chunk_id for row in rows if row.representation_id == current}

    before = chunk_ids()
    texts.insert(data.draw(st.integers(0, len(texts) - 1)), f"## Inserted\n\n{prose(data.draw(seeds))}")
    assert before < chunk_ids()


@examples(2)
@given(st.sets(st.sampled_from(["a", "b", "c"]), min_size=1, max_size=2), seeds)
def test_a_tombstone_leaves_no_chunk_in_the_active_generation(new, removed, seed):
    project = new()
    for name in "abc":
        project.write(f"{name}.md", f"# Valve {name}\n\n{prose(f'{name}{seed}', 1)}## More\n\nValve {name}.")
    project.identify()
    project.sync()
    for name in removed:
        project.remove(f"{name}.md")
    project.sync()
    left = {f"{name}.md" for name in set("abc") - removed}
    assert {row.path for row in project.rows()} == left
    assert all(project.paths("valve", mode=mode) == left for mode in MODES)


def test_a_morning_in_the_life_of_a_manual(new):
    project, text = new(uri="inbox:inbox"), "# Alarm E204\n\nClose the isolation valve."

    def after(*events):
        project.send(*events)
        return project.sync()

    after(event("upsert", "manual", 8, path="/Draft/Alarm.md", text=text, revision=8))
    published = project.objects()["Draft/Alarm.md"]

    moved = after(event("move", "manual", 9, path="/Approved/Alarm.md"))
    assert (changes(moved), moved.work) == ({"renamed": 1}, {"parsed": 0, "embedded": 0})
    assert project.objects()["Approved/Alarm.md"].version == published.version

    assert changes(after(event("upsert", "copy", 10, path="/Training/Alarm.md", text=text))) == {"added": 1}
    assert project.ids()["Training/Alarm.md"] != published.document_id

    with upgraded_parser():
        assert after().work == {"parsed": 1, "embedded": 0}
        version = project.objects()["Approved/Alarm.md"].version
        assert version.document_version_id == published.version.document_version_id
        assert version.representation_id != published.version.representation_id

        delayed = event("upsert", "manual", 7, path="/Draft/Alarm.md", text="Open the valve.", revision=7)
        assert changes(after(delayed)) == {}
        assert project.events()[-1].outcome == "late"

        after(event("access", "copy", 11, allow=["group:trainees"]))
        assert project.paths("valve") == {"Approved/Alarm.md"}
        assert {row.path for row in project.rows()} == {"Approved/Alarm.md", "Training/Alarm.md"}
