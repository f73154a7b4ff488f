"""One accident after another, or two in one sync."""

import shutil

import pytest

from tests.accidents.driver import HR, ONE_MORE_LINE, PipelineError, about, cases, rule

SECRET = about("zirconium", 20)


def with_a_line_changed(text):
    lines = text.splitlines()
    return "\n".join([*lines[:8], "This line was changed on a laptop.", *lines[9:]])


def assert_closed(site, path):
    site.sync(status=3)
    assert not site.finds("zirconium")
    (finding,) = (finding for finding in site.status()["held"] if finding["path"] == path)
    assert path in finding["next_action"]


@cases(
    "sidecar",
    {"a draft": '{"status": "draft"}', "a file that its broken sidecar hides": '{"allow": ["group:hr"],}'},
)
def test_a_conflicted_copy_with_a_changed_line_is_held(site, sidecar):
    site.write("deal.md", SECRET)
    site.write("deal.md.metadata.json", sidecar)
    site.sync()
    site.write("deal (conflicted copy).md", with_a_line_changed(SECRET))
    assert_closed(site, "deal (conflicted copy).md")


def test_a_copy_that_comes_with_its_origin_after_the_first_sync_is_held(site):
    site.sync()
    site.write("hr/deal.md", SECRET)
    site.write("deal.md", SECRET + ONE_MORE_LINE)
    assert_closed(site, "deal.md")


def test_a_changed_copy_of_a_purged_file_is_held(site):
    site.write("hr/deal.md", SECRET)
    site.sync()
    site.kp("purge", "hr/deal.md")
    site.write("deal.md", with_a_line_changed(SECRET))
    assert_closed(site, "deal.md")


@cases(
    "first, second",
    {
        "broken, then written over": ('{"status": "draft",}', '{"tags": ["a"]}'),
        "blanked by a tool": ('{"status": "draft"}', '{"status": null}'),
    },
)
def test_a_draft_stays_one(site, first, second):
    site.write("deal.md", SECRET)
    site.write("deal.md.metadata.json", first)
    site.sync()
    site.write("deal.md.metadata.json", second)
    assert_closed(site, "deal.md")


def test_a_misnamed_sidecar_counts_beside_one_that_says_nothing_of_access(site):
    site.write("deal.md", SECRET)
    site.sidecar("deal.md", tags=["a"])
    site.write("deal.md.metadata.json.txt", '{"allow": ["group:hr"]}')
    assert_closed(site, "deal.md")


def test_a_new_file_under_a_mistyped_rule_is_held(site):
    site.write("hr/bands.md", about("bands"))
    site.sync()
    site.configure(rule("rh/**", allow=[HR]))
    site.sync(status=3)
    site.write("hr/new/deal.md", SECRET)
    assert_closed(site, "hr/new/deal.md")
    assert site.finds("zirconium", HR)


def test_a_renamed_folder_stays_closed_when_its_old_name_is_used_again(site):
    site.write("hr/bands.md", about("bands"))
    site.sync()
    site.move("hr", "people")
    site.write("hr/leave.md", about("leave"))
    site.sync(status=3)
    site.write("people/deal.md", SECRET)
    assert_closed(site, "people/deal.md")


@pytest.mark.parametrize("command", ["revoke", "hold"])
def test_a_decision_on_a_folder_protects_a_new_file_after_a_rename(site, command):
    site.write("deals/first.md", about("first"))
    site.sync()
    site.kp(command, "deals")
    site.move("deals", "deals-2027")
    site.sync()
    site.write("deals-2027/deal.md", SECRET)
    if command == "revoke":
        assert_closed(site, "deals-2027/deal.md")
    else:
        site.sync()
        assert "legal hold" in site.kp("purge", "deals-2027/deal.md", status=3).err


@pytest.mark.parametrize("how", ["made again", "away for a sync", "copied"])
def test_an_excluded_folder_is_known_under_its_new_name(site, how):
    site.configure(exclude=["secret/**"])
    site.write("secret/deal.md", SECRET)
    site.sync()
    new = "secret - Copy" if how == "copied" else "other"
    if how == "copied":
        shutil.copytree(site.docs / "secret", site.docs / new)
    else:
        site.move("secret", "../away")
        (site.docs / "secret").mkdir() if how == "made again" else site.sync()
        site.move("../away", new)
    assert_closed(site, f"{new}/deal.md")


def test_a_finished_download_and_an_open_file_in_a_private_tree_hold_nothing(empty_site):
    site = empty_site
    site.configure(exclude=["*.part"])
    site.write("deal.md", SECRET).chmod(0o600)
    site.write("report.md.part", about("report"))
    site.sync()
    site.move("report.md.part", "report.md")
    site.sync()
    assert site.finds("zirconium") and site.finds("report")


def test_an_include_that_matches_nothing_is_held(site):
    site.sync()
    site.configure(include=["**/*.mdd"])
    site.sync(status=3)
    assert site.finds("receipts")
    site.approve("deletion")
    assert not site.finds("receipts")


def test_pointers_in_place_of_documents_are_held(site):
    paths = [f"page{number}.md" for number in range(12)]
    for path in paths:
        site.write(path, about(path, 4))
    site.sync()
    for number, path in enumerate(paths):
        site.write(path, f"version https://git-lfs.github.com/spec/v1\noid sha256:{number:064x}\nsize {number}\n")
    site.sync_anyhow()
    site.assert_held("deletion", *paths)


def test_wider_access_reaches_the_past_and_citations_with_its_release(site):
    site.write("hr/deal.md", SECRET)
    site.sync()
    citation = site.hits("zirconium", HR)[0].citation
    site.sidecar("hr/deal.md", allow=["everyone"])
    site.sync("--no-publish")
    assert not site.finds("zirconium", as_of="2999-01-01")
    with pytest.raises(PipelineError):
        site.open().cite(citation)
    site.sync()
    assert site.finds("zirconium", as_of="2999-01-01") and site.open().cite(citation)
