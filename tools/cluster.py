"""Runs a real Ray cluster on loopback, for a test or a benchmark."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tools.servers import HOST, ServiceError, free_ports

_START_SECONDS = 180
_READY = "The node is ready."
_NODE = {
    "node_ip_address": HOST,
    "num_gpus": 0,
    "object_store_memory": 100 << 20,
    "include_log_monitor": False,
    **dict.fromkeys(("min_worker_port", "max_worker_port", "node_manager_port", "dashboard_agent_listen_port"), 0),
}
# A lost node is noticed in a few seconds, where Ray's defaults take half a minute.
_SYSTEM = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 4}


class Node:
    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process

    def processes(self) -> list[psutil.Process]:
        first = psutil.Process(self.process.pid)
        return [first, *first.children(recursive=True)]

    def kill(self) -> None:
        """As when its machine loses power."""
        if self.process.poll() is None:
            for process in reversed(self.processes()):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            self.process.communicate()


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack, environment: dict[str, str]) -> None:
        self._folder, self._stack = folder, stack
        self._port, self._client_port = free_ports(2)
        self.address, self.client_address = f"{HOST}:{self._port}", f"ray://{HOST}:{self._client_port}"
        self.login = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        self.nodes: list[Node] = []
        # With usage statistics off, a head still asks the clouds' metadata services where it runs unless this file
        # exists, and still reports that they are off unless the address for that is no address.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self._environment = {
            **os.environ,
            **environment,
            **self.login,
            "HOME": str(folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what keeps Ray on loopback
            "RAY_TMPDIR": str(folder),
        }

    def add_node(self, cpus: int = 1, *, client: bool = False, **environment: str) -> Node:
        """The first is the head. With `client`, it also listens at `client_address`."""
        head = {
            "gcs_server_port": self._port,
            "include_dashboard": False,
            "no_monitor": True,
            "_system_config": _SYSTEM,
        }
        if client:
            head["ray_client_server_port"] = self._client_port
        options = {**_NODE, "num_cpus": cpus, **({"gcs_address": self.address} if self.nodes else head)}
        log = self._folder / f"node-{len(self.nodes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "tools.cluster", json.dumps(options)],
                cwd=Path(__file__).parents[1],
                env={**self._environment, **environment},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.nodes.append(node := Node(process))
        self._stack.callback(node.kill)
        deadline = time.monotonic() + _START_SECONDS
        while _READY not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise ServiceError(f"Ray did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        return node


@contextmanager
def ray_cluster(**environment: str) -> Iterator[Cluster]:
    """It has no node yet. Whoever connects needs the variables in `login`."""
    # Not under a test's own folder: the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="kp-", ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        yield Cluster(Path(folder), stack, environment)


def _run_node(options: dict) -> None:
    """Until its starter ends. `ray start` joins a second node only to a cluster that listens on every interface."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    Node(RayParams(**options), head="gcs_address" not in options, spawn_reaper=False)
    print(_READY, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _run_node(json.loads(sys.argv[1]))
