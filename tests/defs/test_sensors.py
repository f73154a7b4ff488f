import threading
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest

from knowledge_pipeline.defs import assets, background, history, pruning, sensors, tick
from knowledge_pipeline.defs.resources import FULL_TAG, NIGHTLY_TAG
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.operations.rollback import rollback
from tests.defs.automation import Automation
from tests.project import SALARY, TRAVEL, build_and_judge, ingest

OTHER = '[sources.other]\ncollection = "main"\nuri = "other"\nallow = ["everyone"]\n'


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(background, "WAIT_SECONDS", 120)


def later(monkeypatch, **time):
    monkeypatch.setattr(history, "utc_now", lambda: utc_now() + timedelta(**time))


def record_run(auto, status, job="ingest", partition="docs", tags=None, **more):
    tags = auto.definitions.resolve_job_def("ingest").run_tags if tags is None else tags
    run = dg.DagsterRun(job_name=job, status=status, tags={"dagster/partition": partition, **tags}, **more)
    return auto.instance.add_run(run).run_id


def test_changes_flow_past_a_broken_source_and_the_ui_shows_it_without_any_text(project):
    project.configure(more=OTHER)
    project.write("salary.md", SALARY)
    auto = Automation(project)
    assert auto.settle() == [("ingest", "docs"), ("ingest", "other"), ("release", "main")]
    assert "The source other cannot be read" in auto.said
    assert project.status().generation is None

    (event,) = auto.tick("publish_sensor").asset_events
    assert (event.partition, event.metadata["documents"].value) == ("main", 1)
    assert project.paths("zirconium") == {"salary.md"}
    assert not auto.tick("publish_sensor").asset_events

    checks = [check for result in auto.results for check in result.get_asset_check_evaluations()]
    assert [(c.partition, c.passed) for c in checks if c.check_name == "source_readable"] == [
        ("docs", True),
        ("other", False),
    ]
    assert len(checks) == 7
    (chunks,) = auto.results[0].asset_materializations_for_node("chunks")
    assert chunks.metadata["dagster/row_count"].value == len(chunks.metadata["preview"].records) == 1
    assert "zirconium" not in str([auto.instance.all_logs(result.run_id) for result in auto.results])


def test_a_release_starts_beside_the_ingest_and_waits_for_it(synced, monkeypatch):
    synced.write("travel.md", TRAVEL.replace("thirty", "forty"))
    auto = Automation(synced)
    first, second = auto.tick().run_requests
    assert (first.job_name, second.job_name) == ("ingest", "release")
    running = record_run(auto, dg.DagsterRunStatus.STARTED)

    def finish_ingest(seconds):
        ingest(synced.run())
        auto.instance.delete_run(running)

    monkeypatch.setattr(assets, "time", SimpleNamespace(monotonic=lambda: 0, sleep=finish_ingest))
    auto.execute(second)
    assert auto.asked() == []
    auto.tick("publish_sensor")
    assert synced.paths("forty") == {"travel.md"}


def test_the_publish_sensor_restricts_at_once_and_undoes_no_rollback(synced):
    auto = Automation(synced)
    for word in ("forty", "fifty"):  # two candidates, of which only the later may be published
        synced.write("travel.md", TRAVEL.replace("thirty", word))
        synced.sync(release=False)
    auto.tick("publish_sensor")
    assert [r.generation for r in synced.run().generations("main").releases()] == ["g000001", "g000003"]

    rollback(synced.run(), "main")
    synced.remove("manuals/alarms.md")
    ingest(synced.run())
    record_run(auto, dg.DagsterRunStatus.STARTED, "publish", "main")
    auto.tick("publish_sensor")
    assert {row.path for row in synced.rows()} == {"travel.md"}
    build_and_judge(synced.run())
    auto.tick("publish_sensor")
    assert "rollback" in auto.said and synced.paths("thirty")
    synced.approve()
    auto.execute(dg.RunRequest(job_name="publish", partition_key="main"))
    assert synced.paths("fifty")


def test_one_run_at_a_time_with_back_off_and_a_dead_run_does_not_block(project, monkeypatch):
    project.write("travel.md", TRAVEL)
    auto = Automation(project)
    running = record_run(auto, dg.DagsterRunStatus.STARTED)
    assert auto.asked() == []
    later(monkeypatch, minutes=3)
    auto.tick()
    assert auto.instance.get_run_by_id(running).status == dg.DagsterRunStatus.FAILURE

    later(monkeypatch, seconds=0)
    for _ in range(5):
        record_run(auto, dg.DagsterRunStatus.FAILURE)
    later(monkeypatch, minutes=9)  # the sixth failure in a row waits 16 minutes
    assert auto.asked() == [] and "tried again at" in auto.said
    later(monkeypatch, minutes=17)
    assert auto.asked() == [("ingest", "docs")]


@pytest.mark.parametrize("tags", [{}, {"knowledge-pipeline/project": "/another/knowledge.toml"}])
def test_others_runs_of_a_job_with_the_same_name_are_neither_ended_nor_waited_for(project, monkeypatch, tags):
    project.write("travel.md", TRAVEL)
    auto = Automation(project)
    theirs = record_run(auto, dg.DagsterRunStatus.STARTED, tags=tags)
    record_run(auto, dg.DagsterRunStatus.FAILURE, tags={**tags, NIGHTLY_TAG: "true"})
    assert auto.asked() == [("ingest", "docs")]
    later(monkeypatch, minutes=3)
    auto.tick()
    assert auto.instance.get_run_by_id(theirs).status == dg.DagsterRunStatus.STARTED


def test_an_untagged_run_of_our_assets_is_waited_for_while_it_lives_and_is_never_ended(project, monkeypatch):
    project.write("travel.md", TRAVEL)
    auto = Automation(project)
    selection = {dg.AssetKey("chunks")}
    backfill = record_run(auto, dg.DagsterRunStatus.STARTED, "__ASSET_JOB", tags={}, asset_selection=selection)
    assert auto.asked() == []
    later(monkeypatch, minutes=3)
    assert auto.asked() == [("ingest", "docs")]
    assert auto.instance.get_run_by_id(backfill).status == dg.DagsterRunStatus.STARTED


def test_a_source_that_hangs_or_raises_stops_no_tick(project, monkeypatch):
    project.configure(more=OTHER)
    auto, answer, real = Automation(project), threading.Event(), sensors.plan_source

    def plan_source(run, source):
        if source == "other":
            answer.wait()
            raise RuntimeError("no route")
        return real(run, source)

    monkeypatch.setattr(sensors, "plan_source", plan_source)
    monkeypatch.setattr(background, "WAIT_SECONDS", 0.1)
    while not (asked := auto.asked()):
        pass
    assert asked == [("ingest", "docs")]
    with monkeypatch.context() as impatient:
        impatient.setattr(tick, "_PATIENCE_SECONDS", 0)
        assert ("ingest", "other") in auto.asked()  # a run has no time limit
    answer.set()
    while ("ingest", "other") not in auto.asked():
        pass


def test_settings_are_read_again_and_a_new_source_asks_for_a_reload(synced):
    auto = Automation(synced)
    assert auto.asked() == []
    auto.tick("publish_sensor")
    synced.configure(more=OTHER)
    assert ("ingest", "other") not in auto.asked()
    auto.tick("publish_sensor")
    assert "reload the code location" in auto.said
    synced.configure(allow=["group:hr"])
    assert auto.asked() == [("ingest", "docs"), ("release", "main")]


def test_the_night_is_a_full_ingest_then_a_full_release_then_compaction(synced):
    synced.top["timezone"] = "Asia/Seoul"
    synced.configure()
    synced.sync()
    auto, marks = Automation(synced), synced.run().store.marks
    schedule = auto.definitions.resolve_schedule_def("nightly")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 2 * * *", "Asia/Seoul")
    context = dg.build_schedule_context(auto.instance, repository_def=auto.definitions.get_repository_def())
    for request in schedule.evaluate_tick(context).run_requests:
        auto.execute(request)
    assert auto.settle() == [("release", "main"), ("maintenance", None)]
    assert [(r.success, r.dagster_run.tags[FULL_TAG]) for r in auto.results] == [(True, "true")] * 3
    assert len(marks.files()) <= 3


def test_tables_are_compacted_between_nights(synced, monkeypatch):
    auto = Automation(synced)
    monkeypatch.setattr(sensors, "_MAINTAIN_AFTER_COMMITS", 3)
    assert auto.settle() == [("maintenance", None)] and auto.results[0].success


def test_maintenance_deletes_our_old_runs_with_their_files_and_nobody_elses(project, monkeypatch):
    auto = Automation(project)
    with dg.DagsterInstance.get() as auto.instance:
        theirs = record_run(auto, dg.DagsterRunStatus.SUCCESS, "maintenance", "theirs", tags={})
        for days in (0, 29, 31):
            monkeypatch.setattr(pruning, "utc_now", lambda days=days: utc_now() + timedelta(days))
            kept = [result.run_id for result in auto.results]
            assert all(map(auto.instance.has_run, kept))
            auto.execute(dg.RunRequest(job_name="maintenance"))
        assert not any(map(auto.instance.has_run, kept)) and auto.instance.has_run(theirs)
        assert not [file for run_id in kept for file in Path(auto.instance.root_directory).rglob(f"{run_id}*")]
