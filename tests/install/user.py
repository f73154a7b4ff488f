"""Someone who is not root, with a home, an environment and no network of their own, far from the checkout."""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

ROOT = Path(__file__).parents[2]
_PYTHON = f"python{sysconfig.get_python_version()}"
_SYSTEM_PATH = f"/usr/local/bin{os.pathsep}{os.defpath}"
_NOBODY = pwd.getpwnam("nobody")
_ACCOUNT = {} if os.geteuid() else {"user": _NOBODY.pw_uid, "group": _NOBODY.pw_gid, "extra_groups": []}


def uv(*arguments):
    program = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert program, "These tests need uv: `make test` installs it."
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([program, "-q", *arguments], env=clean, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def a_python():
    """One that the user may run: this one may lie in root's home."""
    for python in filter(None, (os.path.realpath(sys.executable), shutil.which(_PYTHON, path=_SYSTEM_PATH))):
        with suppress(PermissionError):
            if subprocess.run([python, "-c", ""], cwd="/", check=False, **_ACCOUNT).returncode == 0:
                return python
    raise AssertionError(f"As root, these tests need a {_PYTHON} that the user `nobody` may run.")


def link_tree(source, target):
    def link(file, copy):
        try:
            os.link(os.path.realpath(file), copy)
        except OSError:  # another file system
            shutil.copy2(file, copy)

    shutil.copytree(source, target, copy_function=link, dirs_exist_ok=True)


def lend_bytecode(packages):
    """Compiling the libraries would take a minute. Python uses a compiled file only if it fits its source."""
    ours = sysconfig.get_path("purelib")
    for folder, _, names in os.walk(ours):
        there = f"{packages}{folder.removeprefix(ours)}"
        if folder.endswith("__pycache__") and Path(there).parent.is_dir():
            with suppress(OSError):
                Path(there).mkdir()
                for name in names:
                    os.link(f"{folder}/{name}", f"{there}/{name}")


class User:
    def __init__(self, home, programs, network):
        self.home, self.programs, self.network = home, programs, network
        # None of our variables: whatever switches telemetry off must come from the package.
        self.environment = {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8", **network.environment}

    def start(self, program, *arguments, **streams):
        for folder, _, _ in os.walk(self.home) if _ACCOUNT else ():  # the files may be links to someone else's
            os.chown(folder, _NOBODY.pw_uid, _NOBODY.pw_gid)
        command = [self.programs / program, *arguments]
        return subprocess.Popen(command, cwd=self.home, env=self.environment, text=True, **streams, **_ACCOUNT)

    def run(self, program, *arguments):
        process = self.start(program, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate()
        assert process.returncode == 0 and "Traceback" not in errors, output + errors
        return output

    @contextmanager
    def serving(self, command, port):
        """Yields the process, and a function that asks it until it gives an answer that has some text in it."""
        log = self.home / f"{command}.log"

        def answer(path, body, wanted):
            deadline = time.monotonic() + 240
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if wanted in (got := client.request("POST" if body else "GET", path, json=body)).text:
                        return got
                time.sleep(0.3)
            raise AssertionError(f"No {wanted!r} from {path}:\n{log.read_text()[-4000:]}")

        with log.open("w") as output, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            process = self.start("kp", command, "--port", str(port), stdout=output, stderr=output)
            try:
                yield process, answer
            finally:
                process.terminate()
                process.wait()
        assert "Traceback" not in log.read_text()


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found
