import os
import struct
import threading
from multiprocessing import active_children
from multiprocessing.connection import Connection

import pytest

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.operations.duplicates import groups
from knowledge_pipeline.stages.relate import documents
from knowledge_pipeline.workers import spread
from tests.project import Project
from tests.registered import prose


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(spread, "cores", lambda: 2)


def where(number):
    return number, os.getpid()


def test_little_work_stays_here_and_much_goes_to_workers_in_order(two_cores):
    before = set(active_children())
    with spread.Cores() as cores:
        assert set(cores.spread(where, range(3), lambda _: 1000)) == set(map(where, range(3)))
        assert set(active_children()) <= before
        numbers, processes = zip(*cores.spread(where, range(200), lambda _: 100_000), strict=True)
    assert numbers == tuple(range(200))
    assert processes[0] == os.getpid() != processes[-1]
    assert set(active_children()) <= before


def die_while_answering(_):
    def send_half(pipe, data):
        os.write(pipe.fileno(), struct.pack("!i", len(data)) + data[: len(data) // 2])
        os._exit(1)

    Connection._send_bytes = send_half


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (os._exit, PipelineError, "run again"),
        (die_while_answering, PipelineError, "run again"),
        (len, TypeError, "has no len"),
    ],
)
def test_a_worker_that_dies_or_fails_is_reported(two_cores, monkeypatch, function, error, message):
    monkeypatch.setattr(spread, "_WORTH_STARTING", 0)
    with spread.Cores() as cores, pytest.raises(error, match=message):
        list(cores.spread(function, [1], int))


def test_waits_overlap_in_order_and_only_so_many_bytes_are_fetched_ahead():
    together, fetched = threading.Barrier(4, timeout=60), []

    def fetch(number):
        together.wait()
        fetched.append(number)
        return number

    results = spread.overlapped(fetch, range(40), lambda _: 16 << 20, distant=True)
    assert next(results) == 0 and max(fetched) < 4
    assert list(results) == list(range(1, 40))


def built(root):
    project = Project(root)
    project.write("manual.md", "\n\n".join(prose(number) for number in range(4)))
    project.write("excerpt.md", prose(2))
    project.write("valves.md", f"{prose('valves')} Close AB-01.")
    project.write("밸브.md", f"{prose('valves')} AB-02 밸브를 닫는다.")
    project.sync()
    relations = {
        (link.kind, *sorted(member.path for member in link.members))
        for group in groups(project.run(), "main")
        for link in group.relations
    }
    return relations, [(hit.path, hit.score) for query in ("ab01", "밸브") for hit in project.search(query)]


def test_workers_give_the_same_relations_and_keywords(tmp_path, two_cores, monkeypatch):
    relations, hits = built(tmp_path / "here")
    assert {("contained", "excerpt.md", "manual.md"), ("near", "valves.md", "밸브.md")} <= relations
    assert hits[0][0] == "valves.md"
    monkeypatch.setattr(spread, "_WORTH_STARTING", 0)
    monkeypatch.setattr(spread, "_TASK", 1)
    monkeypatch.setattr(documents, "_IN_MEMORY_BYTES", 1)
    assert built(tmp_path / "spread") == (relations, hits)
