from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import NotFound, PipelineError
from knowledge_pipeline.operations.revoke import revoke
from knowledge_pipeline.search.citations import readable_versions
from knowledge_pipeline.search.lines import keep_only
from knowledge_pipeline.store.registry import Registry
from tests.project import Project, ingest

SOON = (utc_now() + timedelta(days=30)).isoformat()
NAMES = ("edited", "expired", "archived", "replaced", "reopened", "withdrawn", "embargoed", "revoked")


@pytest.fixture(scope="module")
def aged(tmp_path_factory):
    """A project whose documents have each had another fate, and the citation of each one's first version."""
    project = Project(tmp_path_factory.mktemp("aged") / "project")
    for name in NAMES:
        project.write(f"{name}.md", f"# Rule\n\nThe first text of the {name} one.\n")
        project.sidecar(f"{name}.md", id=name)
    project.sync()
    hits = {name: project.search(name, paths=[f"{name}.md"])[0] for name in NAMES}
    for name in ("edited", "reopened", "embargoed"):
        project.write(f"{name}.md", f"# Rule\n\nThe second text of the {name} one.\n")
    project.sidecar("expired.md", id="expired", valid_to="2020-01-01")
    project.sidecar("archived.md", id="archived", status="archived")
    project.sidecar("reopened.md", id="reopened", allow=["group:hr"])
    project.sidecar("withdrawn.md", id="withdrawn", status="draft")
    project.sidecar("embargoed.md", id="embargoed", valid_from=SOON)
    project.remove("replaced.md")
    ingest(project.run())
    for name in ("replaced", "reopened", "embargoed"):
        project.write(f"{name}.md", f"# Rule\n\nA third and longer text of the {name} one.\n")
        project.sidecar(f"{name}.md", id=name, allow=["everyone"], valid_from=None)
    ingest(project.run())
    revoke(project.run(), "main", "revoked.md", None)
    return project, hits


@pytest.mark.parametrize(("name", "standing"), [("edited", "superseded"), ("expired", "ended"), ("archived", "ended")])
def test_a_version_that_is_out_of_force_opens_and_says_so(aged, name, standing):
    project, hits = aged
    passage = project.open().cite(hits[name].citation)
    assert (passage.text, passage.standing) == (hits[name].text, standing)


@pytest.mark.parametrize("name", ["replaced", "reopened", "withdrawn", "revoked"])
def test_what_was_taken_away_stays_away(aged, name):
    project, hits = aged
    with pytest.raises(NotFound):
        project.open().cite(hits[name].citation)


def test_those_who_kept_their_access_throughout_still_open_the_old_version(aged):
    project, hits = aged
    assert "first" in project.open().cite(hits["reopened"].citation, ["group:hr"]).text


def test_a_version_that_was_replaced_before_its_date_never_opens(aged):
    project, hits = aged
    later = utc_now() + timedelta(days=60)
    registry = Registry.newest(project.run().store, "main", later)
    versions = readable_versions(registry, hits["embargoed"].document_id, held_by([]))  # released or not
    assert [entry.version.metadata.valid_from for entry in versions] == [None, None]


@pytest.mark.parametrize("citation", ["", ".", "rep_0", "\ud800", "rep_0.chk_0.x"])
def test_a_malformed_citation_is_an_unknown_one(aged, citation):
    with pytest.raises(NotFound):
        aged[0].open().cite(citation)


def test_citations_fail_closed_without_the_decisions(synced):
    citation = synced.search("receipts")[0].citation
    revoke(synced.run(), "main", "travel.md", None)
    synced.sync()
    (synced.root / ".knowledge/tables/decisions").rename(synced.root / "lost")
    with pytest.raises(PipelineError, match="nothing is served"):
        synced.open().cite(citation)


@pytest.mark.parametrize(
    ("source", "indexed", "shown"),
    [
        ("See [the guide](https://x.example/a?key=1).", "See the guide.", "See [the guide](…)."),
        (
            "Pay now.\n<!-- do not\n\npay -->\nOr later.",
            "Pay now.\n\nOr later.",
            "Pay now.\n<!-- …\n\n… -->\nOr later.",
        ),
        ("**장비**는 끕니다 <!-- 장비 비밀 -->", "장비는 끕니다", "**장비**는 끕니다 <!-- … -->"),
        ("One. Two. Three.", "Two.", "…. Two. …."),
        ("VHdvIHdvcmRz", "Two words", None),
    ],
)
def test_lines_keep_only_the_passages_words(source, indexed, shown):
    assert keep_only(source, indexed) == shown


@given(st.lists(st.tuples(st.sampled_from(["a", "bb", "가", "x9", "비밀"]), st.sampled_from([" ", "\n", ", ", "**"]))))
def test_other_words_never_show_and_lines_keep_their_numbers(parts):
    source = "".join(word + gap for word, gap in parts)
    shown = keep_only(source, " ".join(word for word, _ in parts if word not in ("x9", "비밀")))
    assert not {"x", "9", "비", "밀"} & set(shown or "")
    assert shown is None or shown.count("\n") == source.count("\n")
