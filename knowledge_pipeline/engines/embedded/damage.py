"""Checksums of a generation's files. Reading them all takes too long for a search, which checks only sizes."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.model.errors import PipelineError

_CHECKSUMS = "checksums.json"


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def _recorded(folder: Path) -> dict[str, int]:
    try:
        return msgspec.json.decode((folder / _CHECKSUMS).read_bytes(), type=dict[str, int])
    except FileNotFoundError, msgspec.DecodeError:
        return {}


def record_checksums(folder: Path, names: Iterable[str], base: Path | None) -> Path:
    """A file that is linked from `base` keeps the checksum that it had when it was written."""
    inherited = _recorded(base) if base else {}
    checksums = {
        name: inherited[name] if name in inherited and (folder / name).stat().st_nlink > 1 else _checksum(folder / name)
        for name in names
    }
    (folder / _CHECKSUMS).write_bytes(msgspec.json.encode(checksums))
    return folder / _CHECKSUMS


def require_undamaged(folder: Path) -> None:
    try:
        checksums = _recorded(folder)
        damaged = next((name for name, value in checksums.items() if _checksum(folder / name) != value), None)
    except FileNotFoundError as error:
        raise IndexGone(folder.name, f"{error.filename} is missing") from None
    if damaged or not checksums:
        raise IndexGone(folder.name, f"{damaged or _CHECKSUMS} is damaged", "kp sync --full")


@contextmanager
def naming_damage(folder: Path) -> Iterator[None]:
    """The libraries fail in many ways on a damaged file, so after any failure the checksums are asked."""
    try:
        yield
    except PipelineError, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException:  # a panic in a Rust library is no `Exception`
        require_undamaged(folder)
        raise
