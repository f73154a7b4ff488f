import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from pathlib import Path

import psutil
import pytest

from knowledge_pipeline.encoder.cache import export_folder
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.formats import parser_contracts
from knowledge_pipeline.settings import DEFAULT_MODEL, load_settings
from knowledge_pipeline.stages.parse import attempts
from knowledge_pipeline.workers.cluster import _room, map_on_cluster, shared_store
from tests.offline import offline
from tests.project import ALARMS, TRAVEL, Project, ingest
from tests.workers import nodes
from tools.cluster import ray_cluster
from tools.servers import free_ports


@pytest.fixture
def two_nodes(tmp_path, monkeypatch, encoder):
    with offline(tmp_path / "audit") as network:
        environment = {
            **network.environment,
            "PYTHONPATH": os.pathsep.join([network.environment["PYTHONPATH"], str(Path(__file__).parents[2])]),
            "KP_CACHE": str(export_folder(DEFAULT_MODEL, None).parents[1]),
            "KP_TEST_BUSY": str(tmp_path / "busy"),
        }
        with ray_cluster(**environment) as cluster:
            for name, value in cluster.login.items():
                monkeypatch.setenv(name, value)
            cluster.add_node()
            cluster.add_node(KP_TEST_DOOMED="1")
            try:
                yield cluster
            finally:
                if ray := sys.modules.get("ray"):
                    ray.shutdown()
        assert network.attempts() == [] and network.watched("dashboard.py", "default_worker.py", "spawn_main")


def stored(project):
    run = project.run()
    store, model = run.store, run.contracts("main").model.contract
    return (
        {row.parse_key: (row.canonical_digest, row.elements) for row in store.canonical["default"].current()},
        {row.input_digest: row.vector for row in store.embeddings["default", model].current()},
    )


def test_two_nodes_give_the_local_result_although_one_is_killed_midway(two_nodes, tmp_path, monkeypatch):
    monkeypatch.setattr("knowledge_pipeline.stages.parse.stage.parse_task", nodes.parser)
    local, spread = Project(tmp_path / "local"), Project(tmp_path / "spread")
    ray = f'[ray]\naddress = "{two_nodes.address}"\n'
    spread.configure(more=ray)
    files = {"alarms.md": ALARMS, "travel.md": TRAVEL, **{f"{n}.txt": f"Midway, valve {n} leaks." for n in range(4)}}
    for project in (local, spread):
        for name, text in files.items():
            project.write(name, text)
    ingest(local.run())
    processes = [process for node in two_nodes.nodes for process in node.processes()]
    bound = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert bound and bound <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    def kill_when_busy():
        deadline = time.monotonic() + 120
        while not (tmp_path / "busy").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        two_nodes.nodes[1].kill()

    with ThreadPoolExecutor() as beside, monkeypatch.context() as here:
        here.setattr(attempts, "map_isolated", None)  # neither may be done by this process
        here.setattr(type(local.run().encoder()), "encode_documents", None)
        beside.submit(kill_when_busy)
        ingest(spread.run())
    assert (tmp_path / "busy").exists()
    assert stored(spread) == stored(local) and len(stored(local)[0]) == len(files)
    quarantine = spread.run().store.quarantine["default"]
    assert not quarantine.current()

    spread.configure(more=f"{ray}[parsing]\ntimeout_seconds = 2")
    spread.write("hang.txt", "hang")
    spread.write("exit.txt", "exit")
    ingest(spread.run())
    assert sorted(failure.error_class for failure in quarantine.current()) == ["crash", "timeout"]

    settings = load_settings(spread.config)
    elsewhere = [(None, (replace(settings, store="not-mounted"), "another id"))]
    with pytest.raises(
        PipelineError, match=r"On the Ray node .* cannot reach the store .*not-mounted: it is not there"
    ):
        list(map_on_cluster(settings.ray, shared_store, elsewhere, "core"))
    monkeypatch.setattr(attempts, "parser_contracts", lambda: {**parser_contracts(), "text": "text-0"})
    spread.write("new.txt", "A new note.")
    with pytest.raises(PipelineError, match="same libraries and OCR data"):
        ingest(spread.run())
    spread.configure(more=f'[ray]\naddress = "127.0.0.1:{free_ports(1)[0]}"')
    with pytest.raises(PipelineError, match="cannot be used"):  # and not the cluster of the earlier settings
        ingest(spread.run())


def test_a_cluster_that_is_not_there_or_a_missing_extra_is_named_and_no_file_is_blamed(project, monkeypatch):
    project.configure(more=f'[ray]\naddress = "127.0.0.1:{free_ports(1)[0]}"')
    project.write("travel.md", TRAVEL)
    with pytest.raises(PipelineError, match=r"Ray cluster at 127.0.0.1:\d+ cannot be used: .*refused"):
        ingest(project.run())
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match="extra `ray`"):
        ingest(project.run())
    assert not project.run().store.quarantine["default"].current()


@pytest.mark.parametrize(
    ("table", "message"),
    [('address = "auto"', "HOST:6379"), ('adress = "head:6379"', "Did you mean 'address'"), ("", "needs `address`")],
)
def test_a_wrong_ray_table_says_what_to_write(project, table, message):
    project.configure(more=f"[ray]\n{table}")
    with pytest.raises(UsageError, match=message):
        load_settings(project.config)


def test_a_task_that_uses_every_core_asks_for_as_many_as_any_node_has():
    offers = [(True, {"CPU": 0}), (True, {"CPU": 8}), (True, {"CPU": 16}), (False, {"CPU": 2, "GPU": 1})]
    listed = [{"Alive": alive, "Resources": resources} for alive, resources in offers]
    assert _room(listed, "core") == ({"num_cpus": 1}, 24)
    assert _room(listed, "node") == _room(listed, "gpu") == ({"num_cpus": 8}, 3)
    assert _room([{**listed[3], "Alive": True}, *listed], "gpu") == ({"num_cpus": 1, "num_gpus": 1}, 1)
    assert _room(listed[:1], "node") == ({"num_cpus": 1}, 0)
