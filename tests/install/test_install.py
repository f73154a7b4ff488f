"""The package as people get it."""

import json
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

from knowledge_pipeline.encoder.cache import ensure_export, export_folder
from knowledge_pipeline.settings import DEFAULT_MODEL
from tests.install.user import ROOT, User, a_python, alive, lend_bytecode, link_tree, uv
from tests.offline import offline
from tests.project import ALARMS, TRAVEL
from tests.stages.documents import encoded, picture, text
from tools.ocr import install_ocr_data
from tools.servers import free_ports

TEAM = """
import dagster as dg
from knowledge_pipeline.definitions import build_definitions

@dg.asset
def chunks(): ...

defs = dg.Definitions.merge(
    dg.Definitions(assets=[chunks]), build_definitions("knowledge.toml", prefix="manuals", automation_running=False)
)
dg.Definitions.validate_loadable(defs)
own = defs.get_repository_def()
print(*(f"{each.name}:{each.default_status.value}" for each in (*own.sensor_defs, *own.schedule_defs)))
print(*(key.to_user_string() for key in own.asset_graph.get_all_asset_keys()))
"""
RUNS = "{ runsOrError { ... on Runs { results { jobName status } } } }"
SENSORS = (
    "{ repositoriesOrError { ... on RepositoryConnection { nodes { sensors { sensorState { ticks { status } } } } } } }"
)


def package_files(environment):
    (package,) = environment.glob("lib/*/site-packages/knowledge_pipeline")
    files = (file for file in package.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {str(file.relative_to(package)): file.read_bytes() for file in files}


def from_a_wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    uv("venv", "--python", a_python(), folder / "wheel")
    uv("pip", "install", "--python", folder / "wheel", "-c", ROOT / "constraints.txt", *folder.glob("*.whl"))
    lend_bytecode(*folder.glob("wheel/lib/*/site-packages"))
    return folder / "wheel"


def from_a_git_url(folder):
    """Of the working tree, whether or not that is committed."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q", "--bare", folder / "repository"], check=True)
    for step in (["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run([*git, f"--git-dir={folder}/repository", f"--work-tree={ROOT}", *step], cwd=ROOT, check=True)
    uv("venv", "--python", a_python(), folder / "git")
    uv("pip", "install", "--python", folder / "git", "-c", ROOT / "constraints.txt", f"git+file://{folder}/repository")
    return folder / "git"


def the_first_sync_takes_the_model_and_ocr_data_from_folders(user):
    link_tree(ensure_export(DEFAULT_MODEL, None).snapshot, user.home / "model")
    link_tree(install_ocr_data(), user.home / "tessdata")
    user.environment["TESSDATA_PREFIX"] = str(user.home / "tessdata")
    (user.home / "docs/alarms.md").write_text(ALARMS)
    (user.home / "docs/scan.png").write_bytes(encoded("PNG", picture(text("Wear gloves in the chamber."))))
    with (user.home / "knowledge.toml").open("a") as settings:
        settings.write('[encoder]\nmodel = "./model"\n')
    assert json.loads(user.run("kp", "sync", "--json"))["collections"]["docs"]["published"]
    assert "scan.png" in user.run("kp", "search", "protect your hands", "-k", "1")
    assert user.network.watched("encoder.export", "encoder.convert", "spawn_main")


def serve_answers_with_the_model_that_was_downloaded_once(user):
    cached = export_folder(DEFAULT_MODEL, None)
    link_tree(cached, user.home / ".cache/knowledge-pipeline/models" / cached.name)
    settings = user.home / "knowledge.toml"
    settings.write_text(settings.read_text().replace('model = "./model"', ""))
    (user.home / "model").rename(user.home / "gone")
    with user.serving("serve", *free_ports(1)) as (_, answer):
        assert answer("/v1/collections/docs/search", {"query": "E204"}, "hits").json()["hits"][0]["path"] == "alarms.md"
        answer("/page/app.js", None, "import")


def the_ui_shows_the_sync_and_ctrl_c_leaves_no_process(user):
    with user.serving("ui", *free_ports(1)) as (process, answer):
        answer("/graphql", {"query": RUNS}, '"release","status":"SUCCESS"')
        answer("/graphql", {"query": SENSORS}, "SKIPPED")
        answer("/", None, "<html")
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        psutil.wait_procs(alive(started), 1)
        assert len(started) >= 5 and not alive(started)


def a_team_merges_our_definitions_with_a_prefix_and_automation_stopped(user):
    automation, assets = user.run("python", "-c", TEAM).splitlines()
    names = ("change_sensor", "publish_sensor", "nightly")
    assert set(automation.split()) == {f"manuals_{name}:STOPPED" for name in names}
    assert [key for key in assets.split() if not key.startswith("manuals/")] == ["chunks"]
    assert "manuals/chunks" in assets


def test_an_ordinary_user_with_no_network_can_do_everything_and_nothing_calls_out(encoder):
    """One test, since each step needs those before it and a test run is spread over processes."""
    with tempfile.TemporaryDirectory(prefix="kp-install-") as name, offline(Path(name, "audit")) as network:
        (folder := Path(name)).chmod(0o755)
        (folder / "home/docs").mkdir(parents=True)
        wheel, git = from_a_wheel(folder), from_a_git_url(folder)
        # The two are the same to the byte, so what follows holds for both.
        assert package_files(wheel) == package_files(git) and "defs/dagster.yaml" in package_files(git)
        assert len({frozenset(each.name for each in own.glob("lib/*/*/*.dist-info")) for own in (wheel, git)}) == 1
        User(folder / "home", git / "bin", network).run("kp", "init", "docs")
        user = User(folder / "home", wheel / "bin", network)
        assert (user.home / "knowledge.toml").stat().st_uid != 0

        the_first_sync_takes_the_model_and_ocr_data_from_folders(user)
        serve_answers_with_the_model_that_was_downloaded_once(user)
        (user.home / "docs/travel.md").write_text(TRAVEL)
        assert json.loads(user.run("kp", "sync", "--json"))["work"] == {"parsed": 1, "embedded": 1}
        the_ui_shows_the_sync_and_ctrl_c_leaves_no_process(user)
        a_team_merges_our_definitions_with_a_prefix_and_automation_stopped(user)
        assert network.attempts() == [] and network.watched("dagster_webserver", "dagster._daemon", "api grpc")


def test_the_audit_refuses_and_records(tmp_path):
    """The event is made up, so that nothing would be sent even if the hook failed."""
    with offline(tmp_path / "audit") as network:
        command = [a_python(), "-c", "import sys; sys.audit('socket.connect', None, ('elsewhere.invalid', 443))"]
        done = subprocess.run(command, env=os.environ | network.environment, capture_output=True, check=False)
        with socket.create_connection(("127.0.0.1", network.port)) as proxy:
            proxy.sendall(b"GET / HTTP/1.0\r\n")
            proxy.recv(1)
    assert b"PermissionError" in done.stderr
    assert [line.split()[0] for line in network.attempts()] == ["refused", "proxied"]
