import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import dagster as dg
import pytest
from dagster_aws.s3 import S3Resource

from knowledge_pipeline.definitions import build_definitions
from knowledge_pipeline.defs.graph import NODES, tables_of
from knowledge_pipeline.defs.home import dagster_home
from knowledge_pipeline.engines.embedded.engine import EmbeddedEngine
from knowledge_pipeline.gates import expectations
from knowledge_pipeline.model import formats
from knowledge_pipeline.model.releases import GATES
from knowledge_pipeline.workers.pool import SPAWN
from tests.defs.automation import QUIET, Automation
from tests.encoder.test_remote import endpoint as served  # noqa: F401
from tests.project import TRAVEL
from tools.servers import free_ports


def test_two_projects_merge_into_a_code_location(project):
    @dg.asset
    def chunks():
        pass

    ours = [build_definitions(project.config, prefix=name, automation_running=name == "a") for name in "ab"]
    merged = dg.Definitions.merge(dg.Definitions(assets=[chunks]), *ours)
    dg.Definitions.validate_loadable(merged)
    assert dg.AssetKey(["b", "chunks"]) in merged.resolve_asset_graph().get_all_asset_keys()
    statuses = [merged.resolve_sensor_def(f"{name}_publish_sensor").default_status.value for name in "ab"]
    assert statuses == ["RUNNING", "STOPPED"]
    assert not project.run().store.id


def test_column_lineage_and_previews_name_real_columns(project):
    tables = tables_of(project.run().store)
    for name, table in tables.items():
        assert {*NODES[name].origins, *NODES[name].preview} <= set(table.schema)
        for upstream, column in (origin.split(".") for origins in NODES[name].origins.values() for origin in origins):
            assert upstream in NODES[name].reads and column in tables[upstream].schema


def test_a_checkout_and_an_installed_package_have_one_dagster_yaml(project, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME")
    written = (dagster_home(project.run().settings) / "dagster.yaml").read_text()
    assert written == (Path(__file__).parents[2] / "dagster_home/dagster.yaml").read_text()


def test_a_local_sync_imports_no_aws_library():
    code = "import sys, knowledge_pipeline.defs.in_process; sys.exit('boto3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_process_of_a_release_run_ends_although_it_started_the_gates_worker():
    process = SPAWN.Process(target=expectations.warm_up)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


def test_gates_that_are_executed_with_no_partition_say_what_to_do(project):
    checks = {dg.AssetCheckKey(dg.AssetKey("index_generations"), gate) for gate in GATES}
    everything = build_definitions(project.config).resolve_implicit_global_asset_job_def()
    with pytest.raises(dg.Failure, match="Materialize `index_generations`"):
        everything.get_subset(asset_selection=set(), asset_check_selection=checks).execute_in_process(QUIET)


def test_the_s3_resource_supplies_the_client_to_runs_and_sensors(project, s3, bucket, monkeypatch):
    s3.put_object(Bucket=bucket, Key="docs/travel.md", Body=TRAVEL.encode())
    project.top["store"] = f"s3://{bucket}/store"
    project.configure(uri=f"s3://{bucket}/docs")
    monkeypatch.setenv("ELSEWHERE", s3.meta.endpoint_url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setattr("knowledge_pipeline.defs.background.WAIT_SECONDS", 120)
    auto = Automation(project)

    def load():
        return build_definitions(project.config, s3=S3Resource(endpoint_url=dg.EnvVar("ELSEWHERE")))

    job = load().resolve_job_def("ingest").get_subset(asset_selection={dg.AssetKey("raw_snapshots")})
    job.execute_in_process(QUIET, partition_key="docs")
    assert s3.list_objects_v2(Bucket=bucket, Prefix="store/blobs/")["KeyCount"] == 1
    auto.definitions = load()
    auto.tick("publish_sensor")
    assert auto.said == "main: no release yet."


def test_a_changed_setting_recomputes_from_its_stage_on_and_no_earlier(synced, monkeypatch, request, served):  # noqa: F811
    def grown():
        tables = tables_of(synced.run().store)
        before = {name: table.version() for name, table in tables.items()}
        assert synced.sync().collections["main"].published
        return [name for name in NODES if name in tables and tables[name].version() > before[name]]

    monkeypatch.setattr(EmbeddedEngine, "contract", "another")
    assert grown() == ["index_generations"]
    synced.configure(more="[chunking]\nmax_tokens = 64")
    assert grown() == ["chunks", "index_generations"]  # the passages are the same, and so are their vectors
    synced.configure(more='[chunking]\nmax_tokens = 64\n[encoder]\ndocument_prompt = "passage: "')
    assert grown() == ["chunks", "embeddings", "index_generations"]  # a prompt takes some of a chunk's tokens
    request.addfinalizer(formats.parser_contracts.cache_clear)
    monkeypatch.setattr(formats, "NORMALIZATION", formats.NORMALIZATION + 1)
    formats.parser_contracts.cache_clear()
    assert grown() == ["canonical_documents", "document_versions", "chunks", "index_generations"]
    synced.configure(more=f"{served.toml}dimensions = 384")
    assert grown() == ["chunks", "embeddings", "index_generations"]  # it names its own tokenizer and limit
    synced.configure(more=f"{served.toml}dimensions = 384".replace('"served"', '"its-successor"'))
    assert grown() == ["embeddings", "index_generations"]


@pytest.fixture
def endpoint():
    """An OpenLineage endpoint: its address, and what it was sent."""
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            events.append({**event, "path": self.path, "key": self.headers["Authorization"]})
            self.send_response(201)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", events
        server.shutdown()


def test_steps_emit_openlineage_events_and_a_dead_endpoint_fails_none(project, endpoint, monkeypatch):
    address, events = endpoint
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "key")
    project.through_dagster = True
    project.configure(more=f'[automation]\nopenlineage_url = "{address}"')
    project.write("travel.md", TRAVEL)
    project.sync()
    assert [(e["job"]["name"].split(".")[0], e["eventType"]) for e in events] == [
        (name, state) for name in NODES for state in ("START", "COMPLETE")
    ]
    assert {(e["path"], e["key"]) for e in events} == {("/api/v1/lineage", "Bearer key")}
    start, end = (e for e in events if e["job"]["name"] == "embeddings.docs")
    assert start["run"]["runId"] == end["run"]["runId"]
    assert end["inputs"][0]["name"].endswith("tables/chunks")
    assert "vector" in {field["name"] for field in end["outputs"][0]["facets"]["schema"]["fields"]}

    project.write("travel.md", TRAVEL.replace("thirty", "forty"))
    with monkeypatch.context() as broken:
        broken.setattr(type(project.run().encoder()), "encode_documents", lambda *_: int("broken"))
        project.sync(errors=True)
    assert [e["job"]["name"] for e in events if e["eventType"] == "FAIL"] == ["embeddings.docs"]

    project.configure(more=f'[automation]\nopenlineage_url = "http://127.0.0.1:{free_ports(1)[0]}"')
    assert project.sync().collections["main"].published
