"""Installs and runs the real OpenSearch and SeaweedFS, on loopback and in folders that go when they stop."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

from tools.conda import install

HOST = "127.0.0.1"
KEY = SECRET = "test"
READER_KEY = "reader"  # may list and read, and not write
_KNN_PLUGIN = "org.opensearch.plugin:opensearch-knn:3.5.0.0"
# conda-forge's JDK knows only public authorities, and a company's proxy is signed by one that the system trusts.
_SYSTEM_TRUST_STORES = (Path("/etc/ssl/certs/java/cacerts"), Path("/etc/pki/java/cacerts"))
_START_SECONDS = 300


class ServiceError(Exception):
    """A server cannot be installed or started."""


def _cache() -> Path:
    """OpenSearch refuses to run as root, and no other user can read root's home."""
    return (site_cache_path if os.geteuid() == 0 else user_cache_path)("knowledge-pipeline") / "services"


def _install_opensearch() -> Path:
    mask = os.umask(0o022)
    try:
        prefix = install(_cache() / "opensearch", "opensearch=3.5.0")
        with FileLock(f"{prefix}.lock"):
            if not (prefix / "libexec/opensearch/plugins/opensearch-knn").exists():
                _install_plugin(prefix)
    finally:
        os.umask(mask)
    return prefix


def _install_plugin(prefix: Path) -> None:
    (prefix / "libexec/opensearch/plugins").mkdir(exist_ok=True)
    trust = [f"-Djavax.net.ssl.trustStore={store}" for store in _SYSTEM_TRUST_STORES if store.exists()]
    options = " ".join([*trust[:1], os.environ.get("OPENSEARCH_JAVA_OPTS", "")])
    done = subprocess.run(
        [prefix / "bin/opensearch-plugin", "install", "--batch", _KNN_PLUGIN],
        env={**os.environ, "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"), "OPENSEARCH_JAVA_OPTS": options},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise ServiceError(f"The k-NN plugin cannot be installed:\n{done.stderr[:2000]}")


def free_ports(count: int, first: int = 0) -> list[int]:
    """The first is `first`, unless that is taken."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for wanted, held in zip([first] + [0] * (count - 1), sockets, strict=True):
            try:
                held.bind((HOST, wanted))
            except OSError:
                held.bind((HOST, 0))
        return [held.getsockname()[1] for held in sockets]


def _answer(port: int, path: str) -> bytes | None:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read() if response.status == 200 else None
    except OSError, HTTPException:
        return None
    finally:
        connection.close()


@contextmanager
def _running(
    command: list[str], folder: Path, environment: dict[str, str], ready: Callable[[], object]
) -> Iterator[None]:
    name, log, account = Path(command[0]).name, folder / "output.log", {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (folder, *folder.rglob("*")):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder), **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **account,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise ServiceError(f"{name} did not start:\n{log.read_text(errors='replace')[-4000:]}")
            time.sleep(0.1)
        yield
    finally:
        process.kill()  # its data is thrown away, so there is nothing to flush
        process.wait()


@contextmanager
def opensearch(port: int = 0, heap: str = "512m") -> Iterator[str]:
    """Yields its address."""
    prefix = _install_opensearch()
    port, transport = free_ports(2, port)
    with tempfile.TemporaryDirectory(prefix="kp-opensearch-") as name:
        folder = Path(name)
        config = shutil.copytree(prefix / "libexec/opensearch/config", folder / "config")
        options = (config / "jvm.options").read_text().splitlines()
        # These write into the installation, which is shared.
        kept = [line for line in options if "logs/" not in line and "HeapDump" not in line]
        (config / "jvm.options").write_text("\n".join([*kept, f"-Xms{heap}", f"-Xmx{heap}", "-XX:-UsePerfData"]))
        settings = {
            "discovery.type": "single-node",
            "network.host": HOST,
            "http.port": port,
            "transport.port": transport,
            "path.data": f"{folder}/data",
            "path.logs": f"{folder}/logs",
            "cluster.routing.allocation.disk.threshold_enabled": False,  # a laptop's disk is often 90% full
        }
        (config / "opensearch.yml").write_text(json.dumps(settings))
        environment = {
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": name,
        }
        health = "/_cluster/health?wait_for_status=yellow&timeout=1s"
        with _running([str(prefix / "bin/opensearch")], folder, environment, lambda: _answer(port, health)):
            yield f"http://{HOST}:{port}"


@contextmanager
def s3(port: int = 0) -> Iterator[str]:
    """Yields its address. It checks signatures, as S3 does."""
    weed = install(_cache() / "seaweedfs", "seaweedfs>=4.18,<5") / "bin/weed"
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names), port), strict=True))
    with tempfile.TemporaryDirectory(prefix="kp-s3-") as name, ExitStack() as cleanup:
        folder = Path(name)
        for flag in names[1::2]:  # no flag moves these
            stray = Path(f"/tmp/seaweedfs-{flag.partition('.')[0]}-grpc-{ports[flag]}.sock")
            cleanup.callback(stray.unlink, missing_ok=True)
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
            for key, actions in ((KEY, ["Admin", "Read", "List", "Write"]), (READER_KEY, ["Read", "List"]))
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags = {
            **ports,
            "dir": name,
            "ip": HOST,
            "ip.bind": HOST,
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 1000,  # each bucket takes volumes of its own
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.ip.bind": HOST,
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [str(weed), "server", *(f"-{flag}={value}" for flag, value in flags.items())]

        def ready() -> bool:
            has_volumes = b'"Url"' in (_answer(ports["master.port"], "/dir/status") or b"")
            return has_volumes and _answer(ports["s3.port"], "/healthz") is not None

        with _running(command, folder, {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}, ready):
            yield f"http://{HOST}:{ports['s3.port']}"


def s3_environment(address: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": address,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def s3_client(address: str, key: str = KEY):
    import boto3

    return boto3.client(
        "s3", endpoint_url=address, aws_access_key_id=key, aws_secret_access_key=SECRET, region_name="us-east-1"
    )
