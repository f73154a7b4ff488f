import os
import signal
from functools import partial

import pytest

from knowledge_pipeline.stages.parse.stage import warm_up
from knowledge_pipeline.workers.pool import SPAWN, call_isolated
from tests.project import TRAVEL, ingest
from tests.workers.nodes import parser


def test_the_kept_worker_is_replaced_after_a_hang_and_its_death_is_no_fault_of_the_next_file(project):
    call = partial(call_isolated, timeout=0.3, memory_mb=project.run().settings.parsing.max_memory_mb)
    first = call(os.getpid, (), timeout=60).result()
    assert call(os.getpid, (), timeout=60).result() == first
    with pytest.raises(TimeoutError):
        call(parser, (b"hang",)).result()
    os.kill(call(os.getpid, (), timeout=60).result(), signal.SIGKILL)
    project.write("travel.md", TRAVEL)
    ingest(run := project.run())
    assert run.work["parsed"] == 1


def test_a_process_like_that_of_a_dagster_run_ends_although_it_keeps_a_worker(project):
    process = SPAWN.Process(target=warm_up, args=[project.run().settings])
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0
