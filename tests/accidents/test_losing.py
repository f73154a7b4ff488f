"""Good text is not lost by accident, and text that is known to be overtaken says so."""

import errno
import json
import os
import signal
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from tests.accidents.driver import HR, about, cases, rule, sentences, table
from tests.faults.endpoint import answer
from tests.faults.processes import Kp
from tests.proxy import Answer

SECRET = about("zirconium")
EXPIRED = "# Session expired\n\nYour session has expired. Please sign in again to see this page.\n"
GARBLED = "\ufffd\ufffd\ufffd r\ufffdport " * 9
BY_REVISION = r"(?P<id>.+)_Rev(?P<revision>\w+)\."


def pages(site, count):
    """Writes and releases so many files, and returns their paths. Each is about `word_of` its path."""
    paths = [f"page{number:02}.md" for number in range(count)]
    for path in paths:
        site.write(path, about(word_of(path), 3))
    site.sync()
    return paths


def word_of(path):
    return path.removesuffix(".md").replace("page", "topic")


def serving(site, paths):
    base = site.open()
    return [path for path in paths if site.finds(word_of(path), base=base)]


def days_ahead(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days=days))


# Text that disappears in bulk


def make_link(site, path):
    site.move(path, f"../elsewhere/{path}")
    (site.docs / path).symlink_to(site.root / "elsewhere" / path)


RUINS = {
    "cut to 0 bytes": lambda site, path: site.write(path, ""),
    "white space alone": lambda site, path: site.write(path, " \r\n"),
    "one error page": lambda site, path: site.write(path, EXPIRED),
    "an error page with a request number": lambda site, path: site.write(path, f"{EXPIRED}Request 71{path[4:6]}.\n"),
    "a link": make_link,
}


@pytest.mark.parametrize("ruin", RUINS)
def test_ruining_every_file_is_held_like_a_bulk_deletion(empty_site, ruin):
    site, paths = empty_site, pages(empty_site, 12)
    for path in paths:
        RUINS[ruin](site, path)
    site.sync_anyhow()
    assert serving(site, paths) == paths
    assert not site.finds("expired")
    site.assert_held("deletion", *paths)
    if ruin == "cut to 0 bytes":
        assert site.stale("topic00")
    site.approve("deletion")
    assert serving(site, paths) == []


@pytest.mark.parametrize("ruin", ["cut to 0 bytes", "one error page"])
def test_ruining_all_of_a_small_source_is_held_until_the_files_are_back(empty_site, ruin):
    site, paths = empty_site, pages(empty_site, 4)
    for path in paths:
        RUINS[ruin](site, path)
    site.sync_anyhow()
    assert serving(site, paths) == paths
    site.assert_held("deletion", *paths)
    pages(site, 4)
    assert not site.stale("topic00")


def test_the_ways_of_disappearing_are_counted_together_and_the_rest_is_released(site):
    paths = pages(site, 20)
    site.remove(*paths[:4])
    for path in paths[4:8]:
        site.write(path, "")
    for path in paths[8:12]:
        make_link(site, path)
    site.write("travel.md", about("mileage"))
    site.sync_anyhow()
    assert serving(site, paths) == paths
    assert site.finds("mileage") == {"travel.md"}
    site.assert_held("deletion", *paths[:12])


def test_one_emptied_file_and_rewriting_all_the_others_hold_nothing(empty_site):
    site, (emptied, *others) = empty_site, pages(empty_site, 13)
    site.write(emptied, "")
    for path in others:
        site.write(path, about(f"new{word_of(path)}", 3))
    site.sync()
    assert not site.finds("topic00")
    assert site.finds("newtopic01") == {"page01.md"}


@pytest.mark.parametrize("days_between", [0, 2])
def test_deletions_are_counted_over_several_syncs(empty_site, days_between):
    site, paths = empty_site, pages(empty_site, 50)
    for turn in range(4):
        site.remove(*paths[10 * turn : 10 * turn + 10])
        with days_ahead(turn * days_between):
            site.sync_anyhow() if turn else site.sync()
    with days_ahead(3 * days_between):
        assert site.status()["documents"] == 40
        site.assert_held("deletion", *paths[10:40])
        site.approve("deletion")
        assert site.status()["documents"] == 10


def test_deletions_that_are_weeks_apart_and_renames_are_not_counted_together(empty_site):
    site, paths = empty_site, pages(empty_site, 24)
    site.remove(*paths[:6])
    site.sync()
    for path in paths[12:]:
        site.move(path, f"moved/{path}")
    site.sync()
    site.remove(*paths[6:12])
    with days_ahead(14):
        site.sync()
        assert site.status()["documents"] == 12


def test_status_says_what_retention_will_purge_and_when(site):
    site.write("deal.md", SECRET)
    site.sync()
    site.remove("deal.md")
    before = datetime.now(UTC)
    site.sync()
    days = {f"{moment + timedelta(days=30):%Y-%m-%d}" for moment in (before, datetime.now(UTC))}
    for said in (site.kp("status").out, json.dumps(site.status().get("retention"))):
        assert "deal.md" in said and any(day in said for day in days), said
    site.write("deal.md", SECRET)
    site.sync()
    assert not site.status()["retention"]


# One bad document


@cases(
    "path, ruined",
    {
        "too large": ("valve.md", "Close the valve.\n" * 70_000),
        "empty": ("valve.md", ""),
        "a page of script alone": ("valve.html", "<html><body><script>render()</script></body></html>"),
    },
)
def test_a_critical_file_that_gives_no_text_counts_as_quarantined(site, path, ruined):
    site.configure(
        rule("valve.*", **{"class": "safety"}),
        table("[collections.main.classes.safety]", {"critical": True}),
        table("[parsing]", {"max_file_mb": 1}),
    )
    site.write(path, f"<p>{SECRET}</p>" if path.endswith(".html") else SECRET)
    site.sync()
    site.write(path, ruined)
    done = site.sync_anyhow()
    assert site.finds("zirconium") == {path}
    assert site.stale("zirconium")
    assert done.status == 3
    assert list(site.quarantined()) == [path]


@cases(
    "garbled", {"replacement marks": GARBLED, "glyph codes": "(cid:41)(cid:72) " * 30, "private": "\ue001\ue002 " * 40}
)
def test_a_garbled_file_does_not_keep_a_password_in_service(site, garbled):
    site.write("setup.md", SECRET + "\nThe password is swordfish.\n")
    site.sync()
    site.write("setup.md", SECRET)
    site.write("scan.txt", garbled)
    done = site.sync_anyhow()
    assert (site.finds("swordfish"), site.finds("zirconium")) == (set(), {"setup.md"})
    assert done.status == 0
    assert "garbled" in site.quarantined()["scan.txt"]


def test_a_file_that_becomes_garbled_keeps_its_last_good_text_until_it_is_mended(site):
    site.write("deal.txt", SECRET)
    site.sync()
    site.write("deal.txt", GARBLED)
    site.sync()
    assert site.stale("zirconium") and not site.stale("receipts")
    site.write("deal.txt", about("hafnium"))
    site.sync()
    assert not site.stale("hafnium") and site.quarantined() == {}


@pytest.mark.parametrize(("code", "edited"), [(400, False), (413, False), (400, True)])
def test_a_file_that_the_endpoint_rejects_is_quarantined_and_the_rest_is_released(site, endpoint, code, edited):
    endpoint.rule = lambda request: Answer.json(code, {}) if b"hafnium" in request.body else answer(request)
    if edited:
        site.write("deal.md", SECRET)
        site.sync()
    site.write("deal.md", about("hafnium"))
    site.write("canteen.md", about("noodles"))
    site.write("parking.md", about("bicycles"))
    assert "deal.md" in site.sync().said
    assert (site.finds("noodles"), site.finds("bicycles")) == ({"canteen.md"}, {"parking.md"})
    assert list(site.quarantined()) == ["deal.md"]
    if edited:
        assert site.stale("zirconium")
    endpoint.rule = answer
    site.kp("retry")
    site.sync()
    assert site.finds("hafnium") == {"deal.md"}


@pytest.mark.parametrize("code", [400, 401])
def test_an_endpoint_that_rejects_everything_is_not_blamed_on_the_files(site, endpoint, code):
    site.sync()
    site.write("canteen.md", about("noodles"))
    endpoint.rule = lambda request: Answer.json(code, {})
    assert str(code) in site.sync(status=1).err
    assert site.quarantined() == {}
    endpoint.rule = answer
    site.sync()
    assert site.finds("noodles") == {"canteen.md"}


# Overtaken text


@pytest.mark.parametrize("culprit", ["deal.md", "other.md"])
def test_text_that_a_blocked_release_would_replace_is_marked(site, culprit):
    site.configure(site.forbid("DRAFT"))
    site.write("deal.md", SECRET)
    site.sync()
    site.write("deal.md", about("hafnium"))
    site.write(culprit, about("hafnium") + "\nDRAFT\n")
    site.sync(status=3)
    assert site.stale("zirconium") and not site.stale("receipts")
    site.write(culprit, about("hafnium"))
    site.sync()
    assert not site.stale("hafnium")


@pytest.mark.parametrize("broken", ["SOP_Rev8.pdf", "SOP_Rev10.docx"])
def test_a_revision_is_marked_while_a_later_one_cannot_be_parsed(site, broken):
    site.configure(version_pattern=BY_REVISION)
    site.write("SOP_Rev7.md", SECRET)
    site.sync()
    site.write(broken, b"%PDF-1.7\n1 0 obj\n<<" if broken.endswith(".pdf") else b"PK\x03\x04cut short")
    site.sync()
    assert list(site.quarantined()) == [broken]
    assert site.stale("zirconium")
    site.remove(broken)
    site.sync()
    assert not site.stale("zirconium")


def test_an_earlier_revision_that_cannot_be_parsed_marks_nothing(site):
    site.configure(version_pattern=BY_REVISION)
    site.write("SOP_Rev7.md", SECRET)
    site.write("SOP_Rev6.pdf", b"%PDF-1.7\n1 0 obj\n<<")
    site.sync()
    assert not site.stale("zirconium")


@pytest.mark.parametrize(("odd", "served_before"), [("9_final_v2", True), ("9_final_v2", False), ("final", True)])
def test_one_odd_label_does_not_hold_back_a_clear_revision(site, odd, served_before):
    site.configure(version_pattern=BY_REVISION)
    site.write("SOP_Rev7.md", about("seventh"))
    if served_before:
        site.sync()
    site.write("SOP_Rev8.md", about("eighth"))
    site.write(f"SOP_Rev{odd}.md", about("ninth"))
    site.sync(status=3)
    assert (site.finds("seventh"), site.finds("eighth"), site.finds("ninth")) == (set(), {"SOP_Rev8.md"}, set())
    assert site.stale("eighth")
    (finding,) = site.status()["held"]
    assert finding["kind"] == "order" and f"SOP_Rev{odd}.md" in finding["path"]
    site.move(f"SOP_Rev{odd}.md", "SOP_Rev9.md")
    site.sync()
    assert not site.stale("ninth")


# Folders that cannot be read


def lock_out(monkeypatch, folder):
    """A mode would not stop root."""
    scandir = os.scandir

    def guarded(path="."):
        if str(path) == str(folder):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return scandir(path)

    folder.mkdir(parents=True)
    monkeypatch.setattr(os, "scandir", guarded)


@pytest.mark.parametrize(
    ("pattern", "folder"),
    [("lost+found", "lost+found"), ("lost+found/**", "lost+found"), ("**/snapshots", "team/Snapshots")],
)
def test_an_excluded_folder_that_cannot_be_read_does_not_stop_deletions(site, monkeypatch, pattern, folder):
    site.configure(exclude=[pattern])
    site.write("deal.md", SECRET)
    site.sync()
    lock_out(monkeypatch, site.docs / folder)
    site.remove("deal.md")
    done = site.sync_anyhow()
    assert not site.finds("zirconium")
    assert done.status == 0


def test_an_included_folder_that_cannot_be_read_still_stops_deletions(site, monkeypatch):
    site.configure(exclude=["team/*.tmp"])
    site.write("deal.md", SECRET)
    site.sync()
    lock_out(monkeypatch, site.docs / "team")
    site.remove("deal.md")
    assert "team" in site.sync(status=1).err
    assert site.finds("zirconium") == {"deal.md"}


# Files that are still being written


def until(condition):
    """The test's own time limit ends a wait that is in vain."""
    while not condition():
        time.sleep(0.05)


@contextmanager
def watching(site):
    """`kp sync --watch` in a process of its own, once it has released an ordinary save."""
    site.sync()
    watch = Kp(site, "sync", "--watch")
    try:
        site.write("travel.md", about("mileage"))
        until(lambda: site.finds("mileage"))
        yield
    finally:
        watch.signal(signal.SIGINT)
        watch.wait()


@pytest.mark.timeout(120)
def test_watch_releases_no_part_of_a_file_that_is_being_written(site):
    with watching(site), (site.docs / "log.md").open("w") as file:
        for line in [*sentences("log", 4), "The last word is omega."]:
            time.sleep(1)
            print(line, file=file, flush=True)
        until(lambda: site.finds("omega"))
    (item,) = site.json("explain", "log.md")["items"]
    assert len(item["versions"]) == 1


@pytest.mark.timeout(120)
def test_watch_does_not_release_a_file_that_lands_just_before_its_sidecar(site):
    sidecar = threading.Timer(1, site.sidecar, ["deal.md"], {"allow": [HR]})
    with watching(site):
        site.write("deal.md", SECRET)
        sidecar.start()
        until(lambda: site.finds("zirconium", HR))
        open_to_all = site.finds("zirconium")
        sidecar.join()
    assert not open_to_all


# The clock


@pytest.mark.parametrize("days", [40, 3650])
def test_a_clock_that_jumps_ahead_purges_nothing(site, days):
    site.write("deal.md", SECRET)
    site.sync()
    site.remove("deal.md")
    site.sync()
    with days_ahead(days):
        done = site.sync_anyhow("--full")
        assert site.stored("zirconium")
        assert done.status == 3
        (finding,) = site.status()["held"]
        assert finding["kind"] == "retention" and finding["reason"] and finding["next_action"]
    site.sync("--full")
    assert site.stored("zirconium")


def test_retention_purges_when_the_days_have_really_passed(site):
    site.configure(table("[retention]", {"purge_deleted_after_days": 2.5}))
    site.write("deal.md", SECRET)
    site.sync()
    site.remove("deal.md")
    site.sync()
    for day in (1, 2, 3):
        assert site.stored("zirconium")
        with days_ahead(day):
            site.sync("--full")
    assert site.stored("zirconium") == []


@pytest.mark.parametrize("options", [[], ["--full"]], ids=["a sync", "a full sync"])
def test_dates_count_rightly_again_once_the_clock_is_corrected(site, options):
    soon = f"{datetime.now(UTC) + timedelta(days=20):%Y-%m-%d}"
    site.write("ending.md", about("sunset"))
    site.sidecar("ending.md", valid_to=soon)
    site.write("starting.md", about("sunrise"))
    site.sidecar("starting.md", valid_from=soon)
    site.sync()
    with days_ahead(40):
        site.sync_anyhow(*options)
    site.sync()
    assert (site.finds("sunset"), site.finds("sunrise")) == ({"ending.md"}, set())


def test_an_edit_after_the_correction_overtakes_one_made_while_the_clock_was_ahead(site):
    site.sync()
    site.write("travel.md", about("mileage"))
    with days_ahead(40):
        site.sync_anyhow()
    site.write("travel.md", about("ferries"))
    site.sync()
    for moment in (None, datetime.now(UTC), "2100-01-01"):
        assert (site.finds("mileage", as_of=moment), site.finds("ferries", as_of=moment)) == (set(), {"travel.md"})
    site.kp("status", "--check")


def test_a_rule_that_is_narrowed_counts_for_files_whose_deletion_is_held(empty_site):
    site, paths = empty_site, pages(empty_site, 3)
    site.remove(*paths)
    site.sync(status=3)
    site.configure(rule("page00.md", allow=["group:hr"]))
    site.sync(status=3)
    assert serving(site, paths) == paths[1:]


def test_a_later_revision_that_is_too_large_marks_the_one_that_serves(site):
    site.configure(table("[parsing]", {"max_file_mb": 1}), version_pattern=BY_REVISION)
    site.write("SOP_Rev7.md", SECRET)
    site.sync()
    site.write("SOP_Rev8.md", "word " * 300_000)
    site.sync()
    assert site.stale("zirconium") and "SOP_Rev8.md" in site.quarantined()
