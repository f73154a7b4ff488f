"""No secret reaches an output, the store or Dagster's history, and only the owner can read those."""

import json
import stat

import pytest

from knowledge_pipeline.model.errors import UsageError
from tests.faults.corpus import Corpus, holders
from tests.faults.processes import kp
from tests.proxy import Answer, proxy_to

SECRET = "hunter2xyzzy"


@pytest.mark.parametrize(
    "top",
    [
        {"index": f"https://admin:{SECRET}@127.0.0.1:1"},
        {"index": f"https://127.0.0.1:1/?key={SECRET}"},
        {"store": f"s3://key:{SECRET}@bucket/store"},
        {"encoder.endpoint": f"https://user:{SECRET}@127.0.0.1:1/v1", "encoder.dimensions": 8},
        {"encoder.endpoint": f"https://127.0.0.1:1/v1?key={SECRET}", "encoder.dimensions": 8},
        {"automation.openlineage_url": f"https://user:{SECRET}@127.0.0.1:1"},
    ],
)
def test_an_address_with_a_secret_is_refused_and_not_repeated(project, top):
    project.top = top
    project.configure()
    with pytest.raises(UsageError) as error:
        project.run()
    assert SECRET not in str(error.value)


def test_a_git_password_that_would_pass_for_a_host_and_a_path_is_refused(project):
    project.configure(uri=f"git:https://127.0.0.1:x/{SECRET}@127.0.0.1:1/a.git")
    with pytest.raises(UsageError, match="%2F") as error:
        project.sync()
    assert SECRET not in str(error.value)


def test_no_secret_is_written_anywhere_and_the_files_are_private(clustered, endpoint, bucket, monkeypatch):
    """The folder was made beforehand and is open to all. The servers that fail repeat what they were sent."""
    project, state = clustered, clustered.root / ".knowledge"
    state.mkdir()
    state.chmod(0o755)
    Corpus(project)
    project.through_dagster = True
    with proxy_to("") as echo:
        echo.rule = lambda request: Answer(403, json.dumps([request.path, request.headers]).encode())
        host = echo.address.removeprefix("http://")
        uris = {
            "login": f"git:http://user:{SECRET}@{host}/a.git",
            "token": f"git:http://{host}/b.git?private_token={SECRET}",
            "bucket": f"s3://{bucket}/docs",  # its server refuses the key
        }
        sources = (f'[sources.{name}]\ncollection = "main"\nuri = "{uri}"\nallow = []\n' for name, uri in uris.items())
        project.configure(more="".join(sources))
        monkeypatch.delenv("DAGSTER_HOME")
        for name in ("AWS_SECRET_ACCESS_KEY", "KP_OPENSEARCH_PASSWORD", "KP_ENCODER_API_KEY", "OPENLINEAGE_API_KEY"):
            monkeypatch.setenv(name, SECRET)
        monkeypatch.setenv("KP_OPENSEARCH_USER", "user")
        monkeypatch.setenv("KP_WEBHOOK_URL", f"{echo.address}/hooks/{SECRET}")
        monkeypatch.setenv("OPENLINEAGE_URL", echo.address)
        said = kp(project, "sync", status=1)
        assert "published" in said and all(f"Source {name}" in said for name in uris)
        said += kp(project, "status", "--json") + kp(project, "plan", status=1) + kp(project, "explain", "g1", "--json")
    assert endpoint.requests[0].headers["authorization"].endswith(SECRET)
    assert {"hooks", "api", "a.git", "b.git"} <= {r.path.split("/")[1].partition("?")[0] for r in echo.requests}
    assert SECRET not in said, said
    assert not any(SECRET.encode() in request.body for request in echo.requests)
    assert any(state.glob("dagster/history/**/*.db")) and holders(project, SECRET) == []

    def is_private(path):
        return any(
            not stat.S_IMODE(part.stat().st_mode) & 0o077 for part in (path, *path.parents) if state in part.parents
        )

    files = (file for file in state.rglob("*") if file.is_file() and file.stat().st_size and not is_private(file))
    assert {file.relative_to(state).parts[0] for file in files} <= {"store.json", ".gitignore", "aliases"}


def test_a_new_store_is_its_owners_alone(local):
    local.run().store.create()
    assert stat.S_IMODE((local.root / ".knowledge").stat().st_mode) == 0o700
