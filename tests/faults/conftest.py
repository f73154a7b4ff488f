import pytest

from tests.faults.corpus import Corpus
from tests.faults.endpoint import endpoint as serve_vectors


@pytest.fixture
def endpoint(tmp_path):
    with serve_vectors(tmp_path) as server:
        yield server


def _served(project, endpoint):
    project.top |= endpoint.settings
    project.configure()
    return project


@pytest.fixture
def local(project, endpoint):
    """On local disk, with the embedded engine."""
    return _served(project, endpoint)


@pytest.fixture
def remote(deployed, endpoint):
    """On S3, with OpenSearch."""
    return _served(deployed, endpoint)


@pytest.fixture
def clustered(on_opensearch, endpoint):
    """On local disk, with OpenSearch."""
    return _served(on_opensearch, endpoint)


@pytest.fixture(params=["local", "remote"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def corpus(request):
    """In the folder of the test's project."""
    name = next(name for name in ("either", "local", "remote", "clustered") if name in request.fixturenames)
    return Corpus(request.getfixturevalue(name))
