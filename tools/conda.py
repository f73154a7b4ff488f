"""Installs programs from conda-forge, with no conda on the machine."""

import asyncio
from pathlib import Path

from filelock import FileLock


def install(prefix: Path, *specs: str) -> Path:
    """Does nothing if `prefix` already holds these packages. Safe to call from several processes."""
    stamp, wanted = prefix / ".installed", " ".join(specs)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (stamp.exists() and stamp.read_text() == wanted):
            asyncio.run(_solve_and_install(prefix, specs))
            stamp.write_text(wanted)
    return prefix


async def _solve_and_install(prefix: Path, specs: tuple[str, ...]) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
