"""Runs Great Expectations in a process of its own, so that its slow import overlaps the earlier stages."""

import atexit
import gc
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing import active_children
from multiprocessing.util import Finalize
from types import ModuleType
from typing import Any, NamedTuple

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.workers.pool import SPAWN, follow_parent

type Columns = dict[str, list[Any]]
type Expectation = dict[str, Any]  # `type` and `kwargs`, as Great Expectations writes them


class Unmet(NamedTuple):
    expectation: int  # its position in the suite
    rows: list[int]  # empty if it is about the batch as a whole
    detail: str


def warm_up() -> None:
    _process()


def validate(columns: Columns, suite: list[Expectation]) -> list[Unmet]:
    try:
        return _process().submit(_validate, columns, suite).result()
    except BrokenProcessPool:
        _process.cache_clear()
        raise PipelineError("The process of the structure gate died, perhaps for lack of memory. Run again.") from None


@cache
def _process() -> ProcessPoolExecutor:
    before, pool = active_children(), ProcessPoolExecutor(1, SPAWN, initializer=follow_parent)
    pool.submit(_import)
    # Dagster starts a run with `multiprocessing`, and such a process would wait for this idle worker for ever.
    for worker in set(active_children()).difference(before):
        Finalize(None, worker.kill, exitpriority=0)
    return pool


class _Deferred(ModuleType):
    """Stands for a module until it is used. `importlib`'s lazy module loads at the next `import` statement."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules[self.__name__] is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import() -> None:
    """A small sync waits for this worker twice, to load and to end, so it skips the collector's part in both."""
    atexit.register(os._exit, 0)  # it holds nothing that needs closing
    with suppress(OSError):
        os.nice(5)  # it is needed last, so it takes the time that the earlier stages leave
    # Half of its import time goes to database drivers, which it can do without, and to what three expectations use.
    for name in ("sqlalchemy", "boto3", "botocore"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    for name in ("scipy.stats", "altair"):
        sys.modules.setdefault(name, _Deferred(name))
    gc.disable()
    try:
        _batches()
    finally:
        gc.freeze()
        gc.enable()


@cache
def _batches() -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    # Its own lock is a semaphore, which Python reports as leaked when Ctrl-C ends this worker.
    import_module("tqdm").tqdm.set_lock(threading.RLock())
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return (
        context.data_sources.add_pandas("rows").add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
    )


def _validate(columns: Columns, suite: list[Expectation]) -> list[Unmet]:
    import great_expectations as gx
    import pandas as pd
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    batch = _batches().get_batch({"dataframe": pd.DataFrame(columns)})
    expectations = []
    for at, given in enumerate(suite):
        try:
            expectations.append(
                ExpectationConfiguration(given["type"], given["kwargs"], meta={"at": at}).to_domain_obj()
            )
        except Exception as error:
            return [Unmet(at, [], f"is no valid expectation: {' '.join(str(error).split())[:200]}")]
    report = batch.validate(gx.ExpectationSuite("structure", expectations), result_format="COMPLETE")
    return [
        Unmet(
            result.expectation_config.meta["at"],
            list(result.result.get("unexpected_index_list") or ()),
            f"observed {result.result.get('observed_value')}" if result.result else "could not be evaluated",
        )
        for result in report.results
        if not result.success
    ]
