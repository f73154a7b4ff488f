"""The options of a search, on one synced project."""

import os
import time
from datetime import UTC, date, datetime

import pytest

from knowledge_pipeline.cli.search import excerpt
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import UsageError
from tests.project import ALARMS, HR_RULE, Project

WIKI = '[sources.wiki]\ncollection = "main"\nuri = "wiki"\nallow = ["everyone"]\nauthority = 1\n'
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ALL = {"manuals/alarms.md", "manuals/pumps/service.md", "점검.md", "notes.md"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("site") / "project", timezone="Asia/Seoul")
    project.configure(source=HR_RULE, more=WIKI)
    project.write("manuals/alarms.md", ALARMS)
    project.sidecar("manuals/alarms.md", tags=["etch", "safety"], fields={"line": 3, "tools": ["a", "b"]})
    project.write("manuals/pumps/service.md", "# Service\n\nGrease the valve.\n")
    project.sidecar("manuals/pumps/service.md", tags=["etch"], fields={"line": 4, "live": True}, **{"class": "sop"})
    project.write("점검.md", "# 점검\n\n매주 월요일에 valve 상태를 점검합니다.\n")
    for path in ("old/notes.md", "hr/notes.md", "../wiki/notes.md"):
        project.write(path, "# Notes\n\nThe valve hums at night.\n")
    morning = datetime(2020, 2, 29, 16, tzinfo=UTC).timestamp()  # 1 March, 01:00 in Seoul
    os.utime(project.docs / "점검.md", (time.time(), morning))
    project.sync()
    return project


@pytest.fixture
def configure(site):
    yield lambda search: site.configure(source=HR_RULE, more=f"{WIKI}[collections.main.search]\n{search}")
    site.configure(source=HR_RULE, more=WIKI)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, ALL),
        ({"tags": ["etch", "safety"]}, {"manuals/alarms.md"}),
        ({"sources": "wiki"}, {"notes.md"}),
        ({"paths": ["./manuals/pumps/", "old"]}, {"manuals/pumps/service.md", "old/notes.md"}),
        ({"paths": ["manual", "hr"]}, set()),
        ({"classes": ["sop", "policy"]}, {"manuals/pumps/service.md"}),
        ({"languages": "ko-KR"}, {"점검.md"}),
        ({"fields": {"line": [3, 4], "tools": "b"}}, {"manuals/alarms.md"}),
        ({"fields": {"live": True}}, {"manuals/pumps/service.md"}),
        ({"modified_after": "2020-03-01", "modified_before": date(2020, 3, 2)}, {"점검.md"}),
        ({"modified_before": "2020-03-01"}, set()),
    ],
)
def test_filters_hold_in_both_legs(site, options, wanted):
    assert site.paths("valve", mode="keyword", **options) == site.paths("valve", mode="vector", **options) == wanted


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"as_of": "last week"}, "not a date"),
        ({"modified_after": "2021-01-01", "modified_before": "2020-01-01"}, "both after and before"),
        ({"fields": {"line": {"gt": 3}}}, "takes text"),
        ({"neighbours": 11}, "between 0 and 10"),
        ({"rerank": True}, "no reranker"),
    ],
)
def test_a_wrong_option_is_named(site, options, cause):
    with pytest.raises(UsageError, match=cause):
        site.search("valve", **options)


def test_a_hit_lists_only_the_copies_that_the_caller_may_read(site):
    for principals, copies in (((), ["old/notes.md"]), (["group:hr"], ["hr/notes.md", "old/notes.md"])):
        (hit,) = site.search("hums", *principals)
        assert (hit.source, [copy.path for copy in hit.copies]) == ("wiki", copies)


def test_synonyms_take_effect_without_a_sync(site, configure):
    configure('synonyms = "synonyms.txt"')
    (site.root / "synonyms.txt").write_text("antifreeze, glycol\n")
    base = site.open()
    assert base.search("antifreeze", mode="keyword").hits == []
    (site.root / "synonyms.txt").write_text("antifreeze, glycol, coolant\n")
    for mode in ("keyword", "hybrid"):
        assert base.search("antifreeze", mode=mode).hits[0].heading_path == ["Alarms", "E101"]
    assert not any(site.sync().work.values())


def test_the_reranker_reorders_what_the_legs_found(site, configure):
    configure(f'reranker = "{RERANKER}"')
    query = "which valve must be shut off?"
    assert site.search(query, rerank=False)[0].path == "notes.md"
    hits = site.search(query)
    assert (hits[0].path, {hit.path for hit in hits}) == ("manuals/alarms.md", ALL)


def test_the_past_takes_filters_and_neighbours_from_its_own_revision(project):
    project.write("alarms.md", ALARMS)
    project.sync()
    then = utc_now()
    project.write("alarms.md", ALARMS.replace("coolant", "glycol"))
    project.sync()
    for as_of, word in ((then, "coolant"), (utc_now(), "glycol"), (None, "glycol")):
        (hit,) = project.search("isolation", as_of=as_of, neighbours=1)
        assert [passage.text for passage in hit.after] == [f"Top up the {word} reservoir."]
    assert project.search("isolation", as_of=then, tags=["other"]) == []


def test_the_command_shows_a_table_by_its_rows_and_among_them_the_one_asked_for():
    rows = ["Code | Action", *(f"E20{number} | Step {number}" for number in range(9))]
    assert excerpt("\n".join(rows), "e207", 80) == [*rows[:3], rows[8], "..."]
    assert excerpt("Run a | b\nand wait.", "wait", 80) == ["Run a | b and wait."]


def test_the_command_takes_the_options(site):
    options = ("--mode=keyword", "--path=manuals", "--field=line=3", "--language=en", "--neighbours=1")
    (hit,) = site.kp_json("search", "valve", *options)["hits"]
    assert (hit["path"], hit["after"][0]["heading_path"]) == ("manuals/alarms.md", ["Alarms", "E101"])
    assert "Did you mean 'wiki'" in site.kp("search", "valve", "--source", "wiky", status=2).stderr
