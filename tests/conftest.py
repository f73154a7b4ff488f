import os
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import settings

from knowledge_pipeline.encoder.select import configured_encoder
from tests import services
from tests.project import ALARMS, TRAVEL, Project
from tools import servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        stack = ExitStack()
        stack.enter_context(services.lifetime())
        config.add_cleanup(stack.close)


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """No test may reach a developer's project or cloud account."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "KP_OPENSEARCH_")) or name == "KP_CONFIG"]:
        del os.environ[name]
    home = tmp_path_factory.mktemp("dagster")  # shared, because a new one takes seconds to set up
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    os.environ.update(
        DAGSTER_HOME=str(home),
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_REGION="us-east-1",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The default model."""
    return configured_encoder(Project(tmp_path_factory.mktemp("encoder")).run().settings)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def synced(project):
    """A project with a first release of two documents."""
    project.write("manuals/alarms.md", ALARMS)
    project.write("travel.md", TRAVEL)
    project.sync()
    return project


@pytest.fixture(scope="session")
def opensearch():
    """The address of a real OpenSearch with the k-NN plugin."""
    return services.address("opensearch")


@pytest.fixture(scope="session")
def s3():
    """A boto3 client of a real S3 server."""
    return servers.s3_client(services.address("s3"))


@pytest.fixture
def bucket(s3, monkeypatch):
    """The name of an empty bucket. The environment leads to its server, for subprocesses too."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.meta.endpoint_url)
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3.create_bucket(Bucket=name)
    yield name
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=name):
        if keys := [{"Key": item["Key"]} for item in page.get("Contents", ())]:
            s3.delete_objects(Bucket=name, Delete={"Objects": keys})
    s3.delete_bucket(Bucket=name)


@pytest.fixture
def cluster(opensearch):
    """An opensearch-py client, as an application would have."""
    from opensearchpy import OpenSearch

    with OpenSearch(opensearch, timeout=120) as client:
        yield client


@pytest.fixture
def prefix(cluster):
    """An index prefix that nothing else uses."""
    name = f"test{uuid.uuid4().hex[:12]}"
    yield name
    cluster.indices.delete(index=f"{name}*")


@pytest.fixture
def on_opensearch(tmp_path, opensearch, prefix):
    """A project with a local store, whose alias is `{prefix}-main`."""
    return Project(tmp_path / "project", index=opensearch, **{"opensearch.prefix": prefix})


@pytest.fixture
def deployed(tmp_path, opensearch, prefix, bucket):
    """A project with its store at `s3://{bucket}/store`, whose alias is `{prefix}-main`."""
    top = {"store": f"s3://{bucket}/store", "index": opensearch, "opensearch.prefix": prefix}
    return Project(tmp_path / "project", **top)


@pytest.fixture(params=["embedded", "opensearch"])
def either_engine(request):
    return request.getfixturevalue("project" if request.param == "embedded" else "on_opensearch")
