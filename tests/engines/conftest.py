import pytest

from tests.engines.rows import engine_of
from tests.project import Project
from tests.proxy import proxy_to


@pytest.fixture
def engine_at(tmp_path_factory, prefix):
    """Makes OpenSearch engines with the same prefix, each for a new project."""

    def make(address, **options):
        top = {f"opensearch.{key}": value for key, value in {"prefix": prefix, **options}.items()}
        return engine_of(Project(tmp_path_factory.mktemp("project"), index=address, **top))

    return make


@pytest.fixture
def proxy(opensearch):
    with proxy_to(opensearch) as proxy:
        yield proxy
