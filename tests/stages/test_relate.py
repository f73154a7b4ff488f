"""Relations follow their documents, and the work follows the change."""

import random
import subprocess
import sys
from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from knowledge_pipeline.operations.duplicates import groups, relations_of
from knowledge_pipeline.operations.purge import purge, purgeable
from knowledge_pipeline.operations.relate import relate as decide
from knowledge_pipeline.stages.capture.stage import capture
from knowledge_pipeline.stages.identify.stage import IDENTIFY
from knowledge_pipeline.stages.parse.stage import PARSE
from knowledge_pipeline.stages.relate.stage import RELATE
from tests.project import ingest


def prose(seed, sentences=8):
    draw = random.Random(seed)
    words = ["".join(draw.choices("bcdfghklmprstvz", k=6)) for _ in range(10 * sentences)]
    return " ".join(" ".join(words[at : at + 10]) + "." for at in range(0, len(words), 10))


TEXT = prose("text")
LONGER = f"{TEXT} {prose('more', 1)}"


def register(project, **options):
    run = project.run(**options)
    run.store.create()
    for source in run.settings.sources:
        capture(run, source)
        PARSE.run(run, source)
        IDENTIFY.run(run, source)
    return run


def relate(project, **options):
    """Returns the number of rows written, and of pairs of texts compared."""
    run = register(project, **options)
    return RELATE.run(run, "main"), run.work["compared"]


def listed(project):
    return {
        (" ".join(sorted(member.path for member in link.members)), link.kind, link.action)
        for group in groups(project.run(), "main")
        for link in group.relations
    }


def standing(project):
    return [row for row in project.run().store.relations["main"].current() if not row.ended]


def test_a_relation_follows_edits_and_ends_with_its_document(project):
    project.write("a.md", TEXT)
    relate(project)
    for content, expected in [
        (TEXT, ("byte_exact", "LINK_AS_COPY")),
        (TEXT.replace(". ", ".\r\n"), ("normalized_exact", "LINK_AS_COPY")),
        (LONGER, ("near", "LINK_AS_VERSION")),
        (prose("other"), None),
        (f"{prose('other')}\n\n{TEXT}", ("contained", "MARK_CONTAINMENT")),
    ]:
        project.write("b.md", content)
        relate(project)
        assert listed(project) == ({("a.md b.md", *expected)} if expected else set())
    project.remove("b.md")
    register(project)
    assert listed(project) == set()
    assert relate(project) == (1, 0)
    assert standing(project) == []


def test_a_rename_or_an_access_change_compares_nothing_and_imports_nothing(project):
    project.write("a.md", TEXT)
    project.write("b.md", LONGER)
    relate(project)
    project.move("b.md", "c.md")
    assert relate(project) == (0, 0)
    project.move("a.md", "d.md")
    project.sidecar("c.md", allow=["group:hr"])
    register(project)
    script = (
        "import sys; from knowledge_pipeline.cli.options import open_run\n"
        "from knowledge_pipeline.stages.relate.stage import RELATE\n"
        f"assert RELATE.run(open_run({str(project.config)!r}), 'main')\n"
        "assert not [name for name in sys.modules if name.endswith(('datasketch', 'scipy', 'relate.overlap'))]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert listed(project) == {("c.md d.md", "near", "KEEP_SEPARATE")}
    assert standing(project)[0].evidence.in_terms == ("access",)
    project.remove("c.md.metadata.json")
    project.sidecar("c.md", allow=["everyone"])
    assert relate(project)[1] == 0
    assert listed(project) == {("c.md d.md", "near", "LINK_AS_VERSION")}


def test_a_thousand_copies_make_one_group_of_999_relations(project):
    for number in range(1000):
        project.write(f"{number}.md", TEXT)
    assert relate(project) == (999, 0)
    project.write("late.md", TEXT)
    assert relate(project) == (1, 0)
    (group,) = groups(project.run(), "main")
    project.remove(group.relations[0].other.path)
    relate(project)
    (group,) = groups(project.run(), "main")
    assert (len(group.documents), len(standing(project))) == (1000, 999)


def test_boilerplate_neither_multiplies_the_work_nor_hides_a_version(project):
    boilerplate = prose("boilerplate", 20)
    for number in range(200):
        project.write(f"{number}.md", f"{prose(number, 3)}\n\n{boilerplate}")
    assert relate(project)[1] <= 4 * 200
    project.write("new.md", f"{prose(7, 3)} {prose('more', 1)}\n\n{boilerplate}")
    assert relate(project)[1] <= 4
    assert {link for link in listed(project) if link[2].startswith("LINK")} == {
        ("7.md new.md", "near", "LINK_AS_VERSION")
    }


def test_a_manual_that_comes_later_finds_all_its_excerpts(project):
    for number in range(30):
        project.write(f"{number}.md", prose(number))
    relate(project)
    project.write("manual.md", "\n\n".join(map(prose, range(40))))
    relate(project)
    assert listed(project) == {(f"{n}.md manual.md", "contained", "MARK_CONTAINMENT") for n in range(30)}


def test_after_any_changes_a_full_run_has_nothing_to_correct(project):
    draw = random.Random(1)
    texts = [
        TEXT,
        TEXT + "\n",
        LONGER,
        LONGER.replace(" ", " not ", 1),
        prose("x") + "\n\n" + TEXT,
        prose("y"),
        "",
        "…",
    ]
    project.write("stays.md", prose("stays"))
    for _ in range(8):
        for name in draw.sample("abcdef", 3):
            project.write(f"{name}.md", draw.choice(texts))
            project.sidecar(f"{name}.md", owner=draw.choice(["kim", "kim", "lee"]))
        relate(project)
        assert RELATE.run(project.run(full=True), "main") == 0
    assert standing(project)


def test_a_run_that_dies_before_its_mark_leaves_nothing_behind(project):
    project.write("a.md", TEXT)
    project.write("b.md", prose("other"))
    relate(project)
    project.write("b.md", LONGER)
    run = register(project)
    with patch.object(run.store.marks, "commit", side_effect=OSError), pytest.raises(OSError):
        RELATE.run(run, "main")
    assert standing(project)
    project.write("b.md", prose("other"))
    relate(project)
    assert standing(project) == []


def test_a_version_that_comes_into_force_is_compared_when_its_date_comes(project):
    project.write("a.md", TEXT)
    for name, text, start in (("old.md", prose("old"), "2020-01-01"), ("new.md", LONGER, "2090-01-01")):
        project.write(name, text)
        project.sidecar(name, id="rule", valid_from=start)
    relate(project)
    assert standing(project) == []
    RELATE.run(project.run(now=datetime(2090, 1, 2, tzinfo=UTC)), "main")
    assert [(row.kind, row.evidence.in_terms) for row in standing(project)] == [("near", ("validity",))]


def test_the_copy_in_the_authoritative_source_is_the_original(project):
    project.write("a.md", TEXT)
    relate(project)
    (project.root / "dms").mkdir()
    (project.root / "dms/b.md").write_text(TEXT)
    project.configure(more='[sources.dms]\ncollection = "main"\nuri = "dms"\nallow = ["everyone"]\nauthority = 1')
    relate(project)
    (group,) = groups(project.run(), "main")
    assert [link.other.source for link in group.relations] == ["dms"]


def test_a_better_translation_replaces_the_earlier_proposal(project):
    project.write("en.md", "# Visitor parking\n\nVisitors park in the underground garage. Parking is free.\n")
    project.write(
        "loose.md",
        "# 주차\n\n방문객은 지하에 주차한다. 요금은 무료이다. 자전거는 정문 옆에 세운다. 우산은 빌려 준다.\n",
    )
    relate(project)
    assert listed(project) == set()  # nothing is embedded yet
    for path in ("loose.md", "close.md"):
        ingest(run := project.run())
        RELATE.run(run, "main")
        assert listed(project) == {(" ".join(sorted(["en.md", path])), "semantic", "QUARANTINE_FOR_REVIEW")}
        project.write("close.md", "# 방문객 주차\n\n방문객은 지하 주차장에 주차한다. 주차는 무료이다.\n")


def test_a_purge_of_the_original_leaves_its_copies_related(project):
    project.write("a.md", TEXT)
    relate(project)
    project.write("b.md", TEXT + "\n")
    project.write("c.md", TEXT + "\n\n")
    relate(project)
    run = project.run()
    purge(run, "main", purgeable(run, "main", "a.md"))
    relate(project)
    assert listed(project) == {("b.md c.md", "normalized_exact", "LINK_AS_COPY")}
    assert len(standing(project)) == 1


def test_a_decision_outranks_the_detector_until_it_is_undone(project):
    project.write("a.md", TEXT)
    project.write("b.md", LONGER)
    relate(project)
    (decision,) = decide(project.run(), "main", "separate", ["a.md", "b.md"], "two teams")
    project.write("b.md", TEXT)
    relate(project)
    (link,) = relations_of(project.run(), "main", decision.other_document_id)
    assert (link.action, link.by_person, link.reason, link.evidence.resemblance) == (
        "KEEP_SEPARATE",
        True,
        "two teams",
        1,
    )
    decide(project.run(), "main", "separate", ["a.md", "b.md"], undo=True)
    assert listed(project) == {("a.md b.md", "byte_exact", "LINK_AS_COPY")}


def test_the_command_lists_groups_and_quotes_no_text(project):
    for name in ("a.md", "b.md", "old/c.md"):
        project.write(name, TEXT)
    project.write("d.md", f"{prose('d')} Alarm E204.")
    project.write("e.md", f"{prose('d')} Alarm E205.")
    relate(project)
    shown = project.kp("duplicates").stdout
    assert "3 documents:" in shown and "differs in code" in shown
    assert "E20" not in shown + repr(standing(project))
    (group,) = project.kp_json("duplicates", "old", "--kind", "byte-exact")["collections"]["main"]["groups"]
    assert [member["path"] for member in group["documents"]] == ["a.md", "b.md", "old/c.md"]
    assert groups(project.run(), "main", ["old"], ["near"]) == []
    assert "Did you mean 'near'?" in project.kp("duplicates", "--kind", "naer", status=2).stderr
