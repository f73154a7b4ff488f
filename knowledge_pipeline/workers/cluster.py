"""Runs a function over many inputs on a Ray cluster. The nodes only compute: the caller writes every table."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.metadata import version
from itertools import islice
from typing import Any, Literal
from urllib.parse import urlsplit

from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.settings.ray import RaySettings
from knowledge_pipeline.store.catalog import Store

Needs = Literal["core", "node", "gpu"]  # "gpu" is a node where the cluster has no GPU

_RETRIES = 3  # of a task whose node or Ray worker is lost
_TASKS_A_PLACE = 3  # those that wait keep the nodes busy, and tell an autoscaler that there is more to do
_CONNECT_SECONDS = 10
_stores: dict[str, Store] = {}
_connected: list[str] = []  # the address, if the connection is ours


def map_on_cluster[T, K](
    settings: RaySettings, function: Callable[..., T], tasks: Iterable[tuple[K, tuple[Any, ...]]], needs: Needs
) -> Iterator[tuple[K, T]]:
    """Yields each task's key with its result. A lost node's tasks run again elsewhere; any other fault ends it."""
    ray = _connect(settings.address)
    remote, release = ray.remote(_on_node), _release()
    waiting, needed_at = iter(tasks), time.monotonic()
    running: dict[Any, K] = {}
    try:
        while True:
            demand, places = _room(ray.nodes(), needs)
            if places:
                needed_at = time.monotonic()
            elif time.monotonic() - needed_at > settings.wait_seconds:
                raise PipelineError(
                    f"The Ray cluster at {settings.address} had no node with a CPU for {settings.wait_seconds} s. "
                    "Start one, or raise `wait_seconds` in [ray]."
                )
            call, look_again = remote.options(max_retries=_RETRIES, **demand), time.monotonic() + 1
            while time.monotonic() < look_again:
                for key, arguments in islice(waiting, max(0, _TASKS_A_PLACE * max(places, 1) - len(running))):
                    running[call.remote(release, function, *arguments)] = key
                if not running:
                    return
                for task in ray.wait(list(running), timeout=1)[0]:
                    yield running.pop(task), _result(ray.get(task))
    except (ray.exceptions.RayError, ConnectionError) as error:
        raise PipelineError(
            f"The Ray cluster at {settings.address} could not do the work: {_last_line(error)}. Every node needs the "
            "same installation of knowledge-pipeline as this machine. No file was blamed for it; run again."
        ) from None
    finally:
        for task in running if ray.is_initialized() else ():
            ray.cancel(task, force=True)


def shared_store(settings: Settings, store_id: str) -> Store:
    """On a node, the caller's store. It is opened with the node's own credentials, so none travel."""
    if store_id not in _stores:
        try:
            store = Store(settings)
            cause = None if store.id == store_id else "it finds another store there" if store.id else "it is not there"
        except (PipelineError, OSError) as error:
            cause = str(error).rstrip(".")
        if cause:
            place = settings.store if "://" in settings.store else settings.resolve(settings.store)
            raise PipelineError(
                f"it cannot reach the store {place}: {cause}. Put the store on S3 and give every node its AWS_* "
                "settings, or mount the folder at the same path on every node."
            )
        _stores[store_id] = store
    return _stores[store_id]


def _connect(address: str) -> Any:
    # Ray reads both when it is imported. The first keeps it from swapping a loopback address for the machine's own,
    # and the second from uploading the current folder, documents and all, under `uv run`.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    try:
        import ray
    except ImportError:
        raise UsageError(
            "The settings have [ray], and Ray is not installed. Install knowledge-pipeline with its extra `ray`."
        ) from None
    if _connected and _connected != [address]:  # a watcher's settings have changed
        _connected.clear()
        ray.shutdown()
    if ray.is_initialized():
        return ray
    head, on_sigterm = urlsplit(f"//{address.removeprefix('ray://')}"), signal.getsignal(signal.SIGTERM)
    try:
        socket.create_connection((head.hostname, head.port or 0), _CONNECT_SECONDS).close()  # Ray would try for minutes
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        _connected[:] = [address]
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise PipelineError(
            f"The Ray cluster at {address} cannot be used: {_last_line(error)}. Start it, or check `address` in [ray]: "
            'a machine that is no node of the cluster needs "ray://HOST:10001".'
        ) from None
    finally:
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's handler would take a cancelled run from Dagster
    return ray


def _room(nodes: list[dict[str, Any]], needs: Needs) -> tuple[dict[str, float], int]:
    """What one task asks Ray for, and how many such tasks can run at once."""
    offers = [node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if needs == "gpu" and (gpus := sum(offer.get("GPU", 0) for offer in offers)):
        return {"num_cpus": 1, "num_gpus": 1}, int(gpus)
    cpus = 1 if needs == "core" else min((int(offer["CPU"]) for offer in offers), default=1)
    return {"num_cpus": cpus}, sum(int(offer["CPU"]) // cpus for offer in offers)


@cache
def _release() -> str:
    return version("knowledge-pipeline")


def _on_node[T](release: str, function: Callable[..., T], *arguments: Any) -> T | PipelineError:
    """Returns its error, which Ray would otherwise wrap in a traceback."""
    try:
        if release != _release():
            raise PipelineError(f"it has knowledge-pipeline {_release()}. Install {release} there.")
        return function(*arguments)
    except PipelineError as error:
        return PipelineError(f"On the Ray node {socket.gethostname()}: {error}")


def _result[T](value: T | PipelineError) -> T:
    if type(value) is PipelineError:  # a `ParseError` is a result
        raise value
    return value  # type: ignore[return-value]


def _last_line(error: Exception) -> str:
    return (str(error).strip().rpartition("\n")[2] or type(error).__name__)[:400].rstrip(".")
