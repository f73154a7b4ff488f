"""Who finds what."""

import shutil
import unicodedata

import pytest

from knowledge_pipeline.model.errors import NotFound, PipelineError
from knowledge_pipeline.operations.publish import publish
from knowledge_pipeline.stages.capture.scan import scan
from tests.project import HR_RULE, MODES, SALARY, build_and_judge, changes, ingest


@pytest.fixture
def with_hr(project):
    project.configure(source=HR_RULE + 'deny = ["user:kim"]')
    project.write("hr/salary.md", SALARY)
    project.write("open.md", "The canteen opens at noon.")
    project.sync()
    return project


def finds(project, *principals):
    """Whether the caller finds the salary document. All modes must agree."""
    (found,) = {any("zirconium" in hit.text for hit in project.search("zirconium", *principals, mode=m)) for m in MODES}
    return found


def test_only_the_allowed_find_a_word_and_deny_beats_allow(with_hr):
    assert finds(with_hr, "group:hr")
    assert not finds(with_hr)
    assert not finds(with_hr, "group:staff")
    assert not finds(with_hr, "group:hr", "user:kim")
    assert with_hr.search("zirconium canteen") == with_hr.search("hafnium canteen")  # scores too
    citation = with_hr.search("zirconium", "group:hr")[0].citation
    with pytest.raises(NotFound) as forbidden:
        with_hr.open().cite(citation)
    with pytest.raises(NotFound) as unknown:
        with_hr.open().cite("rep_0.chk_0")
    assert str(forbidden.value) == str(unknown.value)


def test_a_document_that_loses_its_rule_keeps_its_access_until_approved(with_hr):
    with_hr.move("hr", "people")
    assert changes(with_hr.sync()) == {"held": 1}
    assert with_hr.paths("zirconium", "group:hr") == {"people/salary.md"}
    assert not finds(with_hr)
    assert not finds(with_hr, "group:hr", "user:kim")
    with_hr.approve("people/**")
    with_hr.sync()
    assert finds(with_hr)


def test_a_file_moved_without_its_sidecar_keeps_its_access(synced):
    synced.write("salary.md", SALARY)
    synced.sidecar("salary.md", allow=["group:hr"])
    synced.sync()
    synced.move("salary.md", "moved.md")
    assert changes(synced.sync()) == {"held": 1, "excluded": 1}
    assert finds(synced, "group:hr")
    assert not finds(synced)


def test_an_unusable_sidecar_hides_the_document_and_its_older_version(synced):
    sidecars = {
        '{"allow": ["gro': "not JSON",
        '{"alow": []}': "'alow'",
        '{"AccessControlList": []}': "AccessControlList",
    }
    for n in range(len(sidecars)):
        synced.write(f"{n}.md", SALARY)
    synced.sync()
    assert finds(synced)
    for n, text in enumerate(sidecars):
        synced.write(f"{n}.md.metadata.json", text)
    assert changes(synced.sync()) == {"quarantined": 3}
    assert not finds(synced)
    for finding, cause in zip(synced.status().quarantined, sidecars.values(), strict=True):
        assert cause in finding.reason


def test_a_rule_matches_a_decomposed_name_in_any_case(project):
    project.configure(source=HR_RULE.replace("hr/**", "인사/pay"))
    project.write(unicodedata.normalize("NFD", "인사/PAY/급여.MD"), SALARY)
    project.sync()
    assert project.paths("zirconium", "group:hr") == {"인사/PAY/급여.MD"}
    assert not finds(project)


def test_a_running_reader_obeys_a_restriction_before_any_release(synced):
    reader = synced.open()
    assert reader.search("receipts", mode="keyword").hits
    synced.sidecar("travel.md", allow=["group:finance"])
    synced.sync(release=False)
    assert not reader.search("receipts", mode="keyword").hits
    found = reader.search("receipts", ["group:finance"], mode="keyword")
    assert (found.generation, len(found.hits)) == ("g000001", 1)


def test_opening_a_redacted_document_does_not_open_its_old_revision(synced):
    synced.write("pay.md", SALARY)
    synced.sidecar("pay.md", allow=["group:hr"])
    synced.sync()
    old = synced.search("zirconium", "group:hr")[0].citation
    synced.write("pay.md", "Bands are not published.")
    synced.sidecar("pay.md", allow=["everyone"])
    synced.sync()
    passage = synced.open().cite(old, ["group:hr"])
    assert "zirconium" in passage.text
    assert passage.superseded
    with pytest.raises(NotFound):
        synced.open().cite(old)


def test_search_fails_closed_without_the_registry(synced):
    reader = synced.open()
    assert reader.search("receipts").hits
    shutil.rmtree(synced.root / ".knowledge/tables/document_versions")
    with pytest.raises(PipelineError, match="nothing is served"):
        reader.search("receipts")


def test_a_link_cannot_carry_a_file_past_its_rule(with_hr):
    (with_hr.docs / "shortcut.md").symlink_to("hr/salary.md")
    assert changes(with_hr.sync()) == {"excluded": 1}
    assert not finds(with_hr)


def test_a_reader_that_stays_open_follows_a_store_that_was_built_again(synced, monkeypatch):
    monkeypatch.setattr("knowledge_pipeline.store.table._TRUSTED_SECONDS", 0)
    base = synced.open()
    assert base.search("receipts", mode="keyword").hits
    shutil.rmtree(synced.root / ".knowledge")
    synced.remove("travel.md")
    synced.sync()
    assert not base.search("receipts", mode="keyword").hits


def test_text_that_comes_with_a_sidecar_after_the_listing_is_not_served_without_it(synced):
    synced.write("travel.md", "# Travel\n\nBeing rewritten.\n")
    run = synced.run()
    run.scans["docs"] = scan(run, "docs")
    synced.sidecar("travel.md", allow=["group:hr"])
    synced.write("travel.md", SALARY)
    ingest(run)
    build_and_judge(run)
    publish(run, "main")
    assert not synced.search("zirconium")
    synced.sync()
    assert synced.paths("zirconium", "group:hr") == {"travel.md"}
