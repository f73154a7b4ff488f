import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from knowledge_pipeline.model.together import Together


def test_those_who_come_meanwhile_share_one_pass_and_each_gets_its_own_result():
    passes, started, go = [], threading.Event(), threading.Event()

    def squares(numbers):
        passes.append(sorted(numbers))
        started.set()
        go.wait()
        return [number**2 for number in numbers]

    square = Together(squares)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(square, 1)
        started.wait()
        others = pool.map(square, [2, 3, 4])
        while len(square._waiting) < 3:
            time.sleep(0.001)
        go.set()
        assert [first.result(), *others] == [1, 4, 9, 16]
    assert passes == [[1], [2, 3, 4]]


def test_a_failed_pass_frees_its_lane():
    inverse = Together(lambda numbers: [1 / number for number in numbers])
    with pytest.raises(ZeroDivisionError):
        inverse(0)
    assert inverse(2) == 0.5
