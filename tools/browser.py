"""Finds a Chromium or Chrome for the tests of the page, and as root on Debian installs one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
# Keeps the browser from calling its makers.
FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)
_ADVICE = "Install Chromium or Chrome (on Debian: `sudo apt-get install chromium`), or set KP_BROWSER to its program."


def find() -> str | None:
    named = os.environ.get("KP_BROWSER")
    if named and not shutil.which(named):
        raise RuntimeError(f"KP_BROWSER names {named}, which is no program. {_ADVICE}")
    return next(filter(None, map(shutil.which, [named] if named else _PROGRAMS)), None)


def ensure() -> str:
    """The browser's path. Safe to call from several processes."""
    if found := find():
        return found
    if not (shutil.which("apt-get") and os.geteuid() == 0):
        raise RuntimeError(f"The tests of the page need a browser, and none is on PATH. {_ADVICE}")
    with FileLock(Path(tempfile.gettempdir()) / "knowledge-pipeline-browser.lock"):
        if not find():
            _apt("update")
            _apt("install", "--no-install-recommends", "chromium")
    if found := find():
        return found
    raise RuntimeError(f"The package chromium put no browser on PATH. {_ADVICE}")


def _apt(*arguments: str) -> None:
    command = ["apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300", *arguments]
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"`apt-get {arguments[0]}` failed: {done.stderr[-1000:].strip()}\n{_ADVICE}")


if __name__ == "__main__":
    try:
        print(ensure())
    except RuntimeError as error:
        raise SystemExit(str(error)) from None
