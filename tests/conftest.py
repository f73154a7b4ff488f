import os

import pytest
from hypothesis import settings

from knowledge_pipeline.encoder.select import configured_encoder
from tests.project import ALARMS, TRAVEL, Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """No test may reach a developer's project or cloud account."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "KP_CONFIG"]:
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
