import os

import pytest

pytest.register_assert_rewrite("tests.accidents.driver")

from tests.accidents.driver import Site, about  # noqa: E402
from tests.faults.endpoint import endpoint as serve_vectors  # noqa: E402


@pytest.fixture(autouse=True)
def files_that_all_can_read():
    """A file's mode counts for access, so the developer's umask must not."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def endpoint(tmp_path):
    with serve_vectors(tmp_path) as server:
        yield server


@pytest.fixture
def empty_site(tmp_path, endpoint):
    """The source allows everyone, and a rule closes `hr/**`."""
    return Site(tmp_path / "site", dict(endpoint.settings))


@pytest.fixture
def site(empty_site):
    """With one public file that no accident touches. Nothing is synced yet."""
    empty_site.write("travel.md", about("receipts"))
    return empty_site


@pytest.fixture
def alias(site, opensearch, prefix):
    """Puts the site's index on OpenSearch, and returns the name that applications query."""
    site.top |= {"index": opensearch, "opensearch.prefix": prefix}
    site.configure()
    return f"{prefix}-main"


@pytest.fixture
def machines(tmp_path, endpoint, bucket):
    """Two project folders with one store on S3 and one folder of documents. Each has an embedded index."""
    top = {**endpoint.settings, "store": f"s3://{bucket}/store"}
    first, second = Site(tmp_path / "first", top), Site(tmp_path / "second", top)
    for machine in (first, second):
        machine.configure(uri=str(first.docs))
    first.write("travel.md", about("receipts"))
    first.write("deal.md", about("zirconium"))
    first.sync()
    second.sync()
    return first, second
