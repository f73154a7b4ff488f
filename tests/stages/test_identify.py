"""Renames, restores, versions and deletions, as the registry records them."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from knowledge_pipeline.operations.deciding import decision, lifted
from knowledge_pipeline.operations.relate import relate
from knowledge_pipeline.stages.identify import edited, rules_without_match
from knowledge_pipeline.store.catalog import blob_key
from tests.project import HR_RULE, TRAVEL
from tests.registered import Registered, prose

BODY = prose(1)
CODE = "```\n" + prose(2, 8) + "```\n"
KOREAN = (
    "장비를 점검하기 전에 전원을 끄고 밸브를 잠근다. 압력이 내려가면 덮개를 열고 필터를 꺼내어 세척한다. "
    "작업이 끝나면 점검표에 날짜와 이름을 적고 반장에게 알린다. 이상이 있으면 즉시 가동을 멈춘다.\n\n"
)
GERMAN = (
    "Vor der Wartung wird die Anlage abgeschaltet und das Ventil geschlossen. Danach wird der Filter entnommen, "
    "gereinigt und wieder eingesetzt. Zum Schluss wird alles im Protokoll vermerkt.\n\n"
)
PATTERN = "version_pattern = '(?P<id>SOP)_Rev(?P<revision>\\w+)'"


@pytest.fixture
def project(tmp_path):
    made = Registered(tmp_path / "project")
    made.write("bystander.md", prose(99))
    return made


def become(project, files):
    """Makes the folder hold just these files, and returns their document ids."""
    for file in project.docs.rglob("*.*"):
        if file.name != "bystander.md":
            file.unlink()
    for path, text in files.items():
        project.write(path, text)
    project.identify()
    return project.ids()


SAME = {
    "new folder": ("a/x.md", f"# Pumps\n\n{BODY}", "b/x.md", f"# Pumps\n\n{BODY}{prose(3, 3)}"),
    "new name and title": ("a.md", f"# Pumps\n\n{BODY}", "care.md", f"# Pumps and their care\n\n{BODY}More."),
    "short, with another number": ("travel.md", TRAVEL, "rules/trips.md", TRAVEL.replace("thirty", "sixty")),
    "Korean": ("점검.md", f"# 점검\n\n{KOREAN}", "설비/정기 점검.md", f"# 정기 점검\n\n{KOREAN}매주 한다."),
    "another format": ("x.txt", BODY, "x.md", f"# Pumps\n\n{BODY}"),
    "an edition in the name": ("01-guide_v1.md", BODY, "02-guide_v2.md", BODY + "More."),
}
APART = {
    "a code in the title": ("a/x.md", f"# Alarm E204\n\n{BODY}", "b/x.md", f"# Alarm E205\n\n{BODY}"),
    "a code in the text": ("a.md", f"# Alarm\n\nE204가 뜨면 {KOREAN}", "b.md", f"# Alarm\n\nE205가 뜨면 {KOREAN}"),
    "a number in the name": ("pump-12.md", BODY + "Hall one.", "pump-13.md", BODY + "Hall two."),
    "a place": ("seoul/rules.md", f"In Seoul: {BODY}", "busan/rules.md", f"In Busan: {BODY}"),
    "a place, in Korean": ("서울.md", f"서울에서는 {KOREAN}", "부산.md", f"부산에서는 {KOREAN}"),
    "a sibling": ("trim.md", f"# trim\n\ntrim, trim {BODY}", "trimEnd.md", f"# trimEnd\n\ntrimEnd, trimEnd {BODY}"),
    "a Korean translation": ("en/x.md", f"# x\n\n{prose(1, 1)}{CODE}", "ko/x.md", f"# x\n\n{KOREAN * 2}{CODE}"),
    "a German translation": ("en/x.md", f"# x\n\n{prose(1, 1)}{CODE}", "de/x.md", f"# x\n\n{GERMAN}{CODE}"),
    "only the name": ("a/index.md", BODY, "b/index.md", prose(5)),
    "two empty files": ("a.md", "", "b.md", ""),
}


@pytest.mark.parametrize("case", [*SAME, *APART])
def test_a_file_that_goes_and_one_that_comes(project, case):
    old, before, new, after = (SAME | APART)[case]
    document_id = become(project, {old: before})[old]
    assert (become(project, {new: after})[new] == document_id) == (case in SAME)


def test_equally_good_candidates_stay_apart(project):
    before = become(project, {"a.md": BODY})
    after = become(project, {"b.md": BODY + "One.", "c.md": BODY + "Two."})
    assert before["a.md"] not in after.values()


def test_a_swap_a_chain_and_a_rotation_within_one_scan(project):
    one, two = f"# Pump\n\n{BODY}Left.", f"# Pump\n\n{BODY}Right."
    ids = become(project, {"a.md": one, "b.md": two})
    first, second = ids["a.md"], ids["b.md"]
    ids = become(project, {"a.md": two, "b.md": one})
    assert (ids["b.md"], ids["a.md"]) == (first, second)
    ids = become(project, {"b.md": two, "c.md": one})
    assert (ids["c.md"], ids["b.md"]) == (first, second)
    ids = become(project, {"b.md": two, "c.md": prose(7), "d.md": one + " Edited."})
    assert ids["d.md"] == first
    assert ids["c.md"] not in (first, second)


def test_a_backup_beside_an_edit_does_not_take_the_identity(project):
    document_id = become(project, {"a.md": BODY})["a.md"]
    ids = become(project, {"a.md": BODY + "Edited.", "old/a.md": BODY})
    assert ids["a.md"] == document_id != ids["old/a.md"]
    assert become(project, {"a.md": prose(8), "old/a.md": BODY})["a.md"] == document_id  # rewritten in place


def test_a_restore_keeps_the_id_and_a_reused_path_does_not(project):
    document_id = become(project, {"a.md": BODY})["a.md"]
    become(project, {})
    assert become(project, {"a.md": prose(5)})["a.md"] != document_id
    become(project, {})
    assert become(project, {"back/a.md": BODY + "Slightly edited."})["back/a.md"] == document_id


def test_a_path_whose_deletion_is_held_is_not_inherited_either(project):
    document_id = become(project, {"a.md": BODY})["a.md"]
    project.remove("bystander.md")
    become(project, {})
    assert project.objects()["a.md"].hold.kind == "deletion"
    assert become(project, {"a.md": prose(5)})["a.md"] != document_id
    assert [row.state for row in project.registry().documents([document_id])[document_id]] == ["deleted"]


@pytest.mark.parametrize(
    "after",
    [
        {"open/pay.md": BODY + "Edited."},
        {"open/pay.md": prose(5)},
        {"one.md": BODY, "two.md": BODY},
        {"one.md": prose(1, 2), "two.md": BODY.removeprefix(prose(1, 2))},
        {"notes.md": BODY},
    ],
    ids=["edited", "rewritten", "ambiguous", "split", "over a file like it"],
)
def test_what_may_stem_from_a_restricted_file_keeps_its_access_until_approved(project, after):
    project.configure(more=HR_RULE)
    notes = {"notes.md": prose(1, 2)}
    become(project, {"hr/pay.md": BODY, **notes})
    become(project, notes | after)
    assert project.readable().isdisjoint(after)
    assert project.readable("group:hr") >= set(after)
    project.approve(kinds=["access"])
    project.identify()
    assert project.readable() >= set(after)


def test_a_large_move_is_no_deletion_and_is_not_compared_pair_by_pair(project, monkeypatch):
    before = become(project, {f"a/{n}.md": prose(n) for n in range(100, 220)})
    compared, overlap = [], edited.overlap
    monkeypatch.setattr(edited, "overlap", lambda a, b: compared.append(1) or overlap(a, b))
    after = become(project, {f"b/{n}.md": prose(n) + "Edited." for n in range(100, 220)})
    assert after == {path.replace("a/", "b/"): document_id for path, document_id in before.items()}
    assert 120 <= len(compared) <= 120 * 10


@pytest.mark.parametrize(
    ("total", "removed", "held"), [(20, 10, False), (20, 11, True), (80, 12, False), (80, 13, True)]
)
def test_a_deletion_is_held_beyond_ten_documents_and_fifteen_percent(project, total, removed, held):
    become(project, {f"{n}.txt": f"Note {n}." for n in range(total - 1)})
    for n in range(removed):
        project.remove(f"{n}.txt")
    project.identify()
    assert len(project.served()) == (total if held else total - removed)
    assert len(project.approve(kinds=["deletion"])) == removed * held
    project.identify()
    assert len(project.served()) == total - removed


def test_absence_goes_from_suspect_to_confirmed_with_a_new_completion_marker(project):
    project.configure(source='completion_marker = "_SUCCESS"')
    become(project, {"a.md": BODY, "b.md": prose(2), "_SUCCESS": ""})
    project.remove("a.md")  # the next export begins, and the last one's marker is still there
    project.write("c.md", prose(3))
    assert project.identify() == {"c.md": "added"}
    assert project.snapshots()["a.md"].state == "suspect"
    assert "_SUCCESS has not been written since" in project.scan().problem
    project.write("_SUCCESS", "too early")
    os.utime(project.docs / "_SUCCESS", (1e9, 1e9))
    assert project.identify() == {}
    project.write("_SUCCESS", "")
    assert project.identify() == {"a.md": "deleted"}
    assert (project.snapshots()["a.md"].state, project.scan().problem, project.scan().pending) == (
        "absent",
        None,
        False,
    )


def test_versions_by_name_pattern_in_any_order_of_arrival(project):
    project.configure(source=PATTERN)
    become(project, {"SOP_Rev9.md": prose(9)})
    for revision in (10, 7):
        project.write(f"SOP_Rev{revision}.md", prose(revision))
        project.identify()
    rows = [project.objects()[f"SOP_Rev{revision}.md"] for revision in (7, 9, 10)]
    assert len({row.document_id for row in rows}) == 1
    assert [row.version.parent_version_id for row in rows] == [None, None, rows[1].version.document_version_id]
    assert project.readable() == {"bystander.md", "SOP_Rev10.md"}

    project.write("SOP_Revfinal.md", prose(11))
    project.identify()
    assert [finding.kind for finding in project.status().held] == ["order"]


def test_versions_by_sidecar_id_with_a_draft_and_a_future_date(project):
    now = datetime.now(UTC)
    sidecars = {
        "old.md": {"revision": 1},
        "next.md": {"revision": 2, "valid_from": (now + timedelta(days=7)).isoformat()},
        "draft.md": {"revision": 3, "status": "draft"},
    }
    for path, values in sidecars.items():
        project.write(path, prose(path))
        project.sidecar(path, id="SOP-1", **values)
    project.identify()
    assert set(project.served()) == {"bystander.md", "old.md"}
    assert set(project.served(now=now + timedelta(days=8))) == {"bystander.md", "next.md"}

    project.write("old.md", prose(4))
    project.sidecar("old.md", id="SOP-1", revision="1.1", status="draft")
    project.identify()
    assert project.bytes_of("old.md").decode() == prose("old.md")


def test_an_id_outranks_the_text(project):
    sidecar = '{{"id": "{}"}}'.format
    before = become(project, {"a.md": BODY, "a.md.metadata.json": sidecar("A")})
    files = {"b.md": prose(5), "b.md.metadata.json": sidecar("A"), "c.md": BODY, "c.md.metadata.json": sidecar("C")}
    after = become(project, files)
    assert after["b.md"] == before["a.md"] != after["c.md"]


def test_a_person_joins_two_documents_and_parts_them_again(project):
    own = become(project, {"a.md": BODY, "b.md": prose(5)})
    version = project.objects()["b.md"].version
    for _ in range(2):  # saying it twice changes nothing
        relate(project.run(), "main", "same", ["b.md", "a.md"])
        project.identify()
        assert project.ids()["b.md"] == own["a.md"]
    rows = project.objects()
    assert rows["b.md"].version.parent_version_id == rows["a.md"].version.document_version_id
    project.move("b.md", "c.md")
    project.identify()
    assert project.ids()["c.md"] == own["a.md"]
    relate(project.run(), "main", "same", ["c.md", "a.md"], undo=True)
    project.identify()
    assert (project.ids()["c.md"], project.objects()["c.md"].version) == (own["b.md"], version)


def test_purged_bytes_are_not_stored_again_until_that_is_lifted(project):
    become(project, {"a.md": BODY, "twin.md": BODY})
    store, digest = project.run().store, project.objects()["a.md"].raw_digest
    purge = decision("purge", "a", "", source="docs", path="a.md", raw_digest=digest)
    store.decisions["main"].append([purge])
    project.identify()
    assert project.readable() == {"bystander.md", "twin.md"}

    project.remove("twin.md")
    store.objects.delete(blob_key("default", digest))
    project.write("copy.md", BODY)
    project.identify(full=True)
    assert [project.snapshots()[path].reason for path in ("a.md", "copy.md")] == ["purged", "purged"]
    assert not store.objects.exists(blob_key("default", digest))
    assert not project.scan().pending
    project.write("a.md", prose(5))
    store.decisions["main"].append([lifted(purge, "")])
    project.identify()
    assert project.readable() == {"bystander.md", "a.md", "copy.md"}


def test_rules_that_match_nothing_are_named(project):
    project.configure(more=HR_RULE + HR_RULE.replace("hr/", "finanse/"))
    assert rules_without_match(project.run(), "docs") == []
    become(project, {"hr/pay.md": BODY, "finance/plan.md": prose(2)})
    assert rules_without_match(project.run(), "docs") == ["finanse/**"]
    shutil.rmtree(project.docs / "hr")
    project.identify()
    assert rules_without_match(project.run(), "docs") == ["hr/**", "finanse/**"]
