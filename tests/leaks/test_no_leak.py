"""Accidents, decisions and releases in random order, judged by a model of who may read what.

KP_TEST_LEAK_RUNS=2000         that many runs on the embedded engine, and a twentieth as many on OpenSearch
KP_TEST_LEAK_SEEDS=17,40       these seeds, on both engines; `-k embedded` or `-k opensearch` picks one
KP_TEST_LEAK_MOVES=edit,copy   these moves alone

The long form is a tenth faster with POLARS_MAX_THREADS=1 and TOKIO_WORKER_THREADS=1.
"""

import gc
import os
import re
import tempfile
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path

import pytest

from tests.faults.endpoint import endpoint
from tests.leaks.driver import NAMES, NO_PUBLISH, Driver
from tests.leaks.runs import BLOCK, TWO_MACHINES_EVERY, Block, chains, failure_of, failures_of_chain, has_two_machines
from tests.leaks.site import Site, in_this_process
from tests.leaks.story import Story

if given := os.environ.get("KP_TEST_LEAK_SEEDS"):
    EMBEDDED = ON_OPENSEARCH = sorted(map(int, given.split(",")))
elif runs := int(os.environ.get("KP_TEST_LEAK_RUNS", "0")):
    EMBEDDED, ON_OPENSEARCH = range(runs), range(max(1, runs // 20))
else:
    EMBEDDED, ON_OPENSEARCH = [0, 1, 2, BLOCK - 1], [0]

# Each line ends with a sync.
SCRIPT = (
    "rename_folder move_to_open_source edit_move_and_allow copy_with_a_line_more misname_sidecar add add_draft",
    "revoke add_to_renamed_folder rewrite_sidecar copy edit deny_in_another_case delete block",
    "purge return_after_purge finish_slow_move restore publish_draft edit_into_draft save_as_txt unblock",
    "revoke_folder roll_back save_purged_file_again copy_old_version lose_sidecar deny allow no_publish",
    "revoke_in_another_case revoke_everywhere resume approve leave_sidecar_behind copy_on_purpose move_with_sidecar",
)
SCRIPT_SEED = 0  # any with which each move finds a document


@contextmanager
def scratch():
    """In memory where that is possible: a sync writes hundreds of small files."""
    memory = Path("/dev/shm")
    with tempfile.TemporaryDirectory(prefix="kp-leaks-", dir=memory if os.access(memory, os.W_OK) else None) as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)  # as `kp` does, though less far: this process lasts
    with endpoint(tmp_path_factory.mktemp("endpoint")) as server:
        yield server
    gc.set_threshold(*thresholds)


@pytest.fixture
def top(server):
    """The settings that every run has."""
    with in_this_process():
        yield server.settings
    server.requests.clear()


@pytest.fixture(scope="module")
def prepared(server):
    """A folder after its first sync, and its story."""
    with scratch() as folder:
        with in_this_process():
            driver = Driver(Story(), Site(folder, server.settings), "prepared")
            report([failure_of("of the first sync", driver.story, driver.begin)])
        yield folder, driver.story


def report(failures):
    if failures := [failure for failure in failures if failure]:
        pytest.fail("\n\n".join(failures), pytrace=False)


def seeds_in(groups):
    return pytest.mark.parametrize("seeds", [pytest.param(group, id=f"{group[0]}-{group[-1]}") for group in groups])


def test_every_move_in_one_run(top):
    assert sorted(" ".join(SCRIPT).split()) == sorted(NAMES)

    def play():
        driver.begin()
        for names in map(str.split, SCRIPT):
            for name in names:
                assert name == NO_PUBLISH or driver.play(name), f"Nothing lends itself to {name}."
            driver.sync(publish=NO_PUBLISH not in names)

    with scratch() as folder:
        driver = Driver(Story(), Site(folder, top), SCRIPT_SEED)
        report([failure_of(SCRIPT_SEED, driver.story, play)])


@seeds_in(list(block) for _, block in groupby((s for s in EMBEDDED if not has_two_machines(s)), lambda s: s // BLOCK))
def test_nothing_leaks_on_the_embedded_engine(seeds, top, prepared):
    with scratch() as folder:
        report(map(Block(folder, top, prepared).failure, seeds))


@seeds_in(chains(filter(has_two_machines, EMBEDDED), TWO_MACHINES_EVERY))
def test_nothing_leaks_on_two_machines_with_embedded_indexes(seeds, top, bucket):
    @contextmanager
    def open_site(seed):
        with scratch() as folder:
            yield Site(folder, {**top, "store": f"s3://{bucket}/{seed}"}, machines=2)

    report(failures_of_chain(seeds, open_site))


def search_of_the_manual():
    """The function that the manual gives to applications with a client of their own."""
    manual = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    (code,) = (code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "def search(client" in code)
    exec(code, names := {})
    return names["search"]


@seeds_in(chains(ON_OPENSEARCH))
def test_nothing_leaks_on_opensearch(seeds, top, opensearch, cluster, prefix):
    @contextmanager
    def open_site(seed):
        own = f"{prefix}s{seed}"
        settings = {**top, "index": opensearch, "opensearch.prefix": own}
        with scratch() as folder:
            yield Site(folder, settings, alias=partial(search_of_the_manual(), cluster, f"{own}-main"))

    report(failures_of_chain(seeds, open_site))
