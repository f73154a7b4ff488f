"""The commands, each in a process of its own."""

import dagster as dg

from knowledge_pipeline.model.releases import GATES
from tests.project import ALARMS


def test_from_init_to_a_cited_hit(project, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME")
    project.config.unlink()
    project.write("alarms.md", ALARMS)
    project.write("logo.svg", "<svg/>")
    assert "kp init" in project.kp("sync", status=2).stderr
    project.kp("init", "docs")
    assert "exists already" in project.kp("init", "docs", status=2).stderr
    assert "kp sync" in project.kp_json("search", "valve", status=1)["error"]
    assert "added    alarms.md" in project.kp("plan").stdout
    assert not (project.root / ".knowledge").exists()

    report = project.kp_json("sync")
    assert report["documents"] == {
        **dict.fromkeys(("changed", "renamed", "deleted", "unchanged", "held", "quarantined"), 0),
        **{"added": 1, "excluded": 1},
    }
    outcome = report["collections"]["docs"]
    assert (outcome["generation"], outcome["published"]) == ("g000001", True)
    assert outcome["gates"] == dict.fromkeys(GATES, "passed")

    (hit,) = project.kp_json("search", "E204", "-k", "1")["hits"]
    assert (hit["path"], hit["title"], hit["heading_path"]) == ("alarms.md", "Alarms", ["Alarms", "E204"])
    assert hit["citation"]["label"] == "alarms.md, line 5"
    assert "1 excluded: unsupported type .svg" in project.kp("status").stdout
    assert project.kp_json("plan")["pending"] is False

    with dg.DagsterInstance.from_config(str(project.root / ".knowledge/dagster")) as instance:
        assert [(run.job_name, run.is_success) for run in instance.get_runs()] == [("release", True), ("ingest", True)]


def test_plan_names_each_kind_of_change_and_a_hold_exits_3(synced):
    synced.move("travel.md", "trips.md")
    synced.write("manuals/alarms.md", ALARMS + "More.")
    listed = synced.kp_json("plan")["sources"]["docs"]["changes"]
    assert [(c["change"], c["path"]) for c in listed] == [("changed", "manuals/alarms.md"), ("renamed", "trips.md")]
    synced.remove("trips.md")
    synced.remove("manuals/alarms.md")
    assert "kp approve" in synced.kp("sync", status=3).stdout
    assert "held changes" in synced.kp("plan").stdout
    assert len(synced.kp_json("approve")["approved"]) == 2


def test_users_text_cannot_steer_the_terminal(project):
    project.write("a\x1b[2Jb.md", "Rhenium \x9b31m [bold]stays[/bold]")
    project.sync()
    shown = project.kp("search", "rhenium").stdout
    assert "a\\x1b[2Jb.md" in shown
    assert "[bold]stays[/bold]" in shown
    assert not {"\x1b", "\x9b"} & set(shown)
