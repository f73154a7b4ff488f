"""What was taken away stays away, by every way of reading."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from tests.accidents.driver import HR, ONE_MORE_LINE, PipelineError, about, alias_finds, cases, rule, table
from tests.defs.automation import Automation
from tests.faults.processes import Kp

SECRET = about("zirconium")
RESPELLED = {
    "one more newline, after a delete": ("deal.md", SECRET + "\n", True),
    "one more newline, beside the file": ("backup/deal.md", SECRET + "\n", False),
    "other line ends, beside the file": ("notes.md", SECRET.replace("\n", "\r\n"), False),
    "another format, after a delete": ("deal.txt", SECRET.removeprefix("# "), True),
}
LAWSUIT = table("[collections.main.classes.lawsuit]", {"legal_hold": True})


@pytest.fixture
def deal(site):
    """The site, with `deal.md` released."""
    site.write("deal.md", SECRET)
    site.sync()
    return site


# A purge beside the daemon


def fire(daemon, ticks):
    """A tick leaves slow work running, and a later one collects it."""
    for _ in range(ticks):
        daemon.tick("publish_sensor")
        if "Still looking" not in daemon.said:
            return


@cases(
    "released, dies",
    {"only in the candidate": (False, False), "and the purge dies": (False, True), "released before": (True, False)},
)
def test_the_publish_sensor_does_not_release_an_older_candidate_during_a_purge(site, released, dies):
    if released:
        site.write("deal.md", SECRET)
    site.sync()
    site.write("deal.md", SECRET)
    site.write("canteen.md", about("noodles"))
    site.sync("--no-publish")
    rebuilt = "g000004" if released else "g000003"  # a released document is first taken out by a generation of its own
    daemon, purge = Automation(site), Kp(site, "purge", "deal.md", stop_at=f"seal /.knowledge/indexes/main/{rebuilt}")
    assert purge.stopped()
    try:
        if dies:
            purge.signal(signal.SIGKILL)
        fire(daemon, 100 if dies else 3)  # it may rightly wait for a purge that lives
        meanwhile = site.finds("zirconium")
    finally:
        purge.ends(-signal.SIGKILL) if dies else purge.go_on().ends(0)
        fire(daemon, 100)
    assert not meanwhile
    assert not site.finds("zirconium")
    site.sync()
    assert site.finds("noodles") == {"canteen.md"}
    assert site.stored("zirconium") == []


# Two machines


def answers(machine, word, **options):
    """What it finds. A machine that refuses to answer shows nothing."""
    with suppress(PipelineError):
        return machine.finds(word, **options)
    return set()


@pytest.mark.parametrize("commands", ["revoke", "purge", "revoke purge"])
def test_another_machine_obeys_a_revoke_and_a_purge_at_once(machines, commands):
    first, second = machines
    running = second.open()
    (citation,) = {hit.citation for hit in second.hits("zirconium", base=running)}
    assert second.finds("zirconium", as_of="2100-01-01") == {"deal.md"}
    for command in commands.split():
        first.kp(command, "deal.md")
        assert not answers(second, "zirconium", base=running)
        assert not answers(second, "zirconium")
        assert not answers(second, "zirconium", as_of="2100-01-01")
        with pytest.raises(PipelineError):
            running.cite(citation)
    second.sync()
    assert (second.finds("zirconium"), second.finds("receipts")) == (set(), {"travel.md"})
    if "purge" in commands:
        assert second.stored("zirconium") == []


def test_a_machine_that_is_behind_refuses_and_says_so_until_it_syncs(machines):
    first, second = machines
    first.write("deal.md", about("hafnium"))
    first.sync()
    with pytest.raises(PipelineError, match="kp sync"):
        second.finds("zirconium")
    second.kp("status", "--check", status=3)
    second.sync()
    for machine in machines:
        assert (machine.finds("zirconium"), machine.finds("hafnium")) == (set(), {"deal.md"})
        machine.kp("status", "--check")


def test_machines_with_the_same_content_both_answer(machines):
    for machine in machines:
        machine.sync()
    for machine in machines:
        assert machine.finds("zirconium") == {"deal.md"}
        machine.kp("status", "--check")


# Text that returns


@cases("path, text, deleted", RESPELLED)
@pytest.mark.parametrize("command", ["revoke", "purge"])
def test_a_withdrawn_text_does_not_return_in_other_bytes(deal, command, path, text, deleted):
    deal.kp(command, "deal.md")
    if deleted:
        deal.remove("deal.md")
        deal.sync()
    deal.write(path, text)
    deal.write("canteen.md", about("noodles"))
    deal.sync_anyhow()
    assert not deal.finds("zirconium", HR) and not deal.finds("zirconium", HR, as_of="2100-01-01")
    assert deal.finds("noodles") == {"canteen.md"}
    if command == "purge":
        assert deal.stored("zirconium") == []


def test_a_purged_file_that_is_saved_again_in_place_stays_purged_until_that_is_lifted(deal):
    deal.kp("purge", "deal.md")
    deal.write("deal.md", SECRET + "\n")
    deal.sync()
    assert not deal.finds("zirconium")
    assert deal.stored("zirconium") == []
    deal.kp("purge", "deal.md", "--lift")
    deal.sync()
    assert deal.finds("zirconium") == {"deal.md"}


@pytest.mark.parametrize("ending", ["", "\n"], ids=["as it was", "with one more newline"])
@pytest.mark.parametrize("command", ["revoke", "purge"])
def test_an_earlier_version_does_not_return_at_another_path(deal, command, ending):
    deal.write("deal.md", about("hafnium"))
    deal.sync()
    deal.kp(command, "deal.md")
    deal.write("backup/old.md", SECRET + ending)
    deal.sync_anyhow()
    assert not deal.finds("zirconium", HR)
    if command == "purge":
        assert deal.stored("zirconium") == []


@pytest.mark.parametrize(("command", "path"), [("purge", "deal.md"), ("purge", "notes.md"), ("revoke", "notes.md")])
def test_a_withdrawn_text_with_a_line_added_is_held(deal, command, path):
    deal.kp(command, "deal.md")
    deal.write(path, SECRET + ONE_MORE_LINE)
    deal.sync_anyhow()
    assert not deal.finds("zirconium", HR)
    if command == "purge":
        deal.assert_held("access", path)


@cases(
    "text, word",
    {"redacted": (SECRET.replace("zirconium", "withheld"), "withheld"), "new": (about("hafnium"), "hafnium")},
)
def test_a_redacted_or_new_text_serves_at_a_purged_path(deal, text, word):
    deal.kp("purge", "deal.md")
    deal.write("deal.md", text)
    deal.sync()
    assert deal.finds(word) == {"deal.md"}
    assert deal.stored("zirconium") == []


# Standing decisions


@pytest.mark.parametrize(
    ("name", "later"), [("deals", "deals/new.md"), ("deals/", "deals/2027/new.md"), ("deals/*.md", "deals/new.md")]
)
def test_a_revoke_of_a_folder_covers_later_files_until_it_is_lifted(site, name, later):
    site.write("deals/old.md", about("hafnium"))
    site.sync()
    site.kp("revoke", name)
    site.write(later, SECRET)
    site.write("dealers/list.md", about("showroom"))
    site.sync()
    assert not site.finds("zirconium", HR)
    assert site.finds("showroom") == {"dealers/list.md"}
    site.kp("revoke", name, "--lift")
    site.sync()
    assert (site.finds("zirconium"), site.finds("hafnium")) == ({later}, {"deals/old.md"})


def test_a_revoke_of_a_folder_for_one_principal_covers_a_file_that_moves_in(deal):
    deal.write("deals/old.md", about("hafnium"))
    deal.sync()
    deal.kp("revoke", "deals", "--principal", "user:kim")
    deal.move("deal.md", "deals/deal.md")
    deal.sync()
    assert (deal.finds("zirconium", "user:kim"), deal.finds("zirconium", "user:lee")) == (set(), {"deals/deal.md"})


def assert_on_hold(site, path):
    refusal = site.kp("purge", path, status=None)
    assert site.finds("zirconium") == {path}, refusal.said
    assert refusal.status == 3 and "legal hold" in refusal.err


@pytest.mark.parametrize(("name", "later"), [("legal", "legal/new.md"), ("legal/**", "legal/2027/new.md")])
def test_a_legal_hold_of_a_folder_covers_later_files_until_it_is_lifted(site, name, later):
    site.write("legal/old.md", about("hafnium"))
    site.sync()
    site.kp("hold", name)
    site.write(later, SECRET)
    site.sync()
    assert_on_hold(site, later)
    site.kp("hold", name, "--lift")
    site.kp("purge", later)
    assert site.stored("zirconium") == []


def test_status_lists_standing_decisions(site):
    site.write("deals/old.md", SECRET)
    site.write("lawsuits/old.md", about("hafnium"))
    site.sync()
    decisions = {"deals": ["revoke"], "lawsuits": ["hold"], "user:kim": ["revoke", "--principal"]}
    for subject, command in decisions.items():
        site.kp(*command, subject)
    said = site.kp("status").out
    assert [subject for subject in decisions if subject not in said] == []
    assert [subject for subject in decisions if subject not in str(site.status()["decisions"])] == []
    for subject, command in decisions.items():
        site.kp(*command, subject, "--lift")
    assert not site.status()["decisions"]


@pytest.mark.parametrize("accident", ["the file is moved", "the rule is removed", "the rule gives another class"])
def test_the_legal_hold_of_a_class_stays_until_a_person_lifts_it(site, accident):
    classed, path = rule("legal/**", **{"class": "lawsuit"}), "legal/deal.md"
    site.configure(classed, LAWSUIT)
    site.write(path, SECRET)
    site.sync()
    if accident == "the file is moved":
        site.move(path, path := "archive/deal.md")
    else:
        site.configure("" if accident == "the rule is removed" else classed.replace("lawsuit", "memo"), LAWSUIT)
    site.sync()
    assert_on_hold(site, path)
    site.kp("hold", path, "--lift")
    site.kp("purge", path)
    assert site.stored("zirconium") == []


@pytest.mark.parametrize("spelling", ["Lawsuit", "LAWSUIT "])
def test_the_legal_hold_of_a_class_covers_other_spellings(site, spelling):
    site.configure(LAWSUIT)
    site.write("deal.md", SECRET)
    site.sidecar("deal.md", **{"class": spelling})
    site.sync()
    assert_on_hold(site, "deal.md")


def test_retention_spares_a_file_that_left_its_legal_hold_and_was_deleted(site):
    site.configure(
        rule("legal/**", **{"class": "lawsuit"}), LAWSUIT, table("[retention]", {"purge_deleted_after_days": 0})
    )
    site.write("legal/deal.md", SECRET)
    site.write("menu.md", about("noodles"))
    site.sync()
    site.move("legal/deal.md", "deal.md")
    site.sync()
    site.remove("deal.md", "menu.md")
    site.sync()
    site.sync("--full")
    assert site.stored("zirconium")
    assert site.stored("noodles") == []


# Other places that hold the text


@pytest.mark.parametrize("setting", ["opensearch.prefix", "index"])
def test_a_purge_fails_while_an_alias_of_earlier_settings_serves_the_text(site, alias, cluster, prefix, setting):
    site.write("deal.md", SECRET)
    site.sync()
    site.top[setting] = "embedded" if setting == "index" else f"{prefix}new"
    site.configure()
    site.sync(status=1)
    purge = site.kp("purge", "deal.md", status=1)
    assert not site.finds("zirconium")
    assert alias in purge.err
    assert re.search(r"remain|purged (text|document)|still (holds|has|serves) ", purge.err), purge.err
    site.kp("retire", "--yes")
    assert not cluster.indices.exists_alias(name=alias)


@pytest.mark.parametrize("deleted", [False, True], ids=["at the head", "in the history alone"])
def test_a_purge_fails_while_a_remote_git_source_holds_the_text(site, deleted):
    def commit():
        environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        author = ["-c", "user.name=Kim", "-c", "user.email=kim@example.com"]
        for command in (["init", "-b", "main"], ["add", "-A"], [*author, "commit", "-m", "Save"]):
            subprocess.run(["git", *command], cwd=site.docs, env=environment, check=True, capture_output=True)
        site.sync()

    site.configure(uri=f"git:{site.docs.as_uri()}")
    site.write("deal.md", SECRET)
    commit()
    if deleted:
        site.remove("deal.md")
        commit()
    purge = site.kp("purge", "deal.md", status=1)
    assert re.search(r"history|remote", purge.err), purge.err
    site.sync()
    assert (site.finds("zirconium"), site.finds("receipts")) == (set(), {"travel.md"})


def test_the_alias_denies_a_principal_that_is_revoked_everywhere(site, alias, cluster):
    def finds(word, user):
        return alias_finds(cluster, alias, word, user, HR)

    site.write("deal.md", SECRET)
    site.sidecar("deal.md", allow=[HR])
    site.sync()
    site.kp("revoke", "--principal", "user:kim")
    assert not finds("zirconium", "user:kim") and not finds("receipts", "user:kim")
    assert finds("zirconium", "user:lee") == {"deal.md"}
    site.write("canteen.md", about("noodles"))
    site.sync()
    assert (finds("noodles", "user:kim"), finds("noodles", "user:lee")) == (set(), {"canteen.md"})
    site.kp("revoke", "--principal", "user:kim", "--lift")
    site.sync()
    assert finds("zirconium", "user:kim") == {"deal.md"}


# History


def unreleased(site, how):
    site.configure(site.forbid("hafnium") if how == "blocked" else "")
    site.write("deal.md", SECRET)
    site.sync()
    site.write("deal.md", about("hafnium"))
    site.write("canteen.md", about("noodles"))
    site.sync(status=3) if how == "blocked" else site.sync("--no-publish")


@pytest.mark.parametrize("how", ["blocked", "not published"])
def test_a_search_as_of_now_or_later_finds_only_what_was_released(site, how):
    unreleased(site, how)
    for moment in (datetime.now(UTC), "2100-01-01"):
        assert not site.finds("hafnium", as_of=moment) and not site.finds("noodles", as_of=moment)
        assert site.finds("zirconium", as_of=moment) == {"deal.md"}
    site.configure()
    site.sync()
    assert site.finds("hafnium", as_of="2100-01-01") == {"deal.md"}


@pytest.mark.parametrize("how", ["blocked", "not published"])
def test_a_text_that_was_never_released_is_not_in_the_past_either(site, how):
    unreleased(site, how)
    meanwhile = datetime.now(UTC)
    site.write("deal.md", about("niobium"))
    site.sync()
    assert not site.finds("hafnium", as_of=meanwhile)
    assert site.finds("zirconium", as_of=meanwhile) == {"deal.md"}


# Superseding


@cases(
    "text, later",
    {"there before": (SECRET, False), "made later": (SECRET, True), "with other line ends": (SECRET + "\r\n", False)},
)
def test_the_copy_of_a_superseded_document_goes_with_it(site, text, later):
    site.write("old.md", SECRET)
    site.write("new.md", about("hafnium"))
    if not later:
        site.write("backup/old.md", text)
    site.sync()
    site.kp("relate", "supersedes", "new.md", "old.md")
    site.sync()
    if later:
        site.write("backup/old.md", text)
        site.sync()
    assert (site.finds("zirconium"), site.finds("hafnium")) == (set(), {"new.md"})
    site.kp("relate", "supersedes", "new.md", "old.md", "--undo")
    site.sync()
    assert site.finds("zirconium") == {"old.md", "backup/old.md"}
