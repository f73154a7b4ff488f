"""Builds generations as folders, and keeps the pointer in a file."""

import os
import resource
import shutil
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np

from knowledge_pipeline.engines import terms
from knowledge_pipeline.engines.base import IndexGone
from knowledge_pipeline.engines.embedded import keywords
from knowledge_pipeline.engines.embedded.damage import naming_damage, record_checksums, require_undamaged
from knowledge_pipeline.engines.embedded.index import SEAL, EmbeddedIndex, Seal
from knowledge_pipeline.engines.embedded.segments import Segment, write_segment
from knowledge_pipeline.model.rows import Batch, IndexMeta
from knowledge_pipeline.model.spread import Spread, here

_MAX_DEAD_SHARE = 0.25  # deleted rows cost time and skew BM25
_MERGE_BELOW_ROWS = 4096
_MAX_SMALL_SEGMENTS = 4
_OPEN_FILES = 10_240  # as many as macOS allows


class EmbeddedEngine:
    contract = f"embedded-2/keywords-{keywords.REVISION}/terms-{terms.REVISION}"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pointer = folder / "active"

    def active(self) -> str | None:
        try:
            return self._pointer.read_text() or None
        except FileNotFoundError:
            return None

    def swap(self, expected: str | None, generation: str) -> bool:
        from filelock import FileLock

        with FileLock(self._folder / "active.lock"):
            if self.active() != expected:
                return False
            (partial := self._folder / "active.partial").write_text(generation)
            _flush([partial])
            partial.replace(self._pointer)
            _flush([self._folder])
        return True

    def generations(self) -> list[str]:
        return sorted(folder.name for folder in self._folder.glob("g*"))

    def open(self, generation: str) -> EmbeddedIndex:
        _allow_open_files()
        with naming_damage(self._folder / generation):
            return EmbeddedIndex(self._folder / generation)

    def check(self, generation: str) -> None:
        self.open(generation).count()
        require_undamaged(self._folder / generation)

    def can_clone(self, generation: str) -> bool:
        try:
            index = self.open(generation)
            return len(index.dead) <= _MAX_DEAD_SHARE * index.count()
        except IndexGone:
            return False

    def build(
        self,
        meta: IndexMeta,
        batches: Iterable[Batch],
        base: str | None = None,
        without: Collection[str] = (),
        spread: Spread = here,
    ) -> None:
        with naming_damage(self._folder / base) if base else nullcontext():
            self._build(meta, batches, base, without, spread)

    def _build(
        self, meta: IndexMeta, batches: Iterable[Batch], base: str | None, without: Collection[str], spread: Spread
    ) -> None:
        self.drop(meta.generation)
        folder = self._folder / meta.generation
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "segments").mkdir(parents=True)
        writer = keywords.KeywordWriter(folder / "keywords", self._folder / base / "keywords" if base else None)
        segments, next_row, dead = [], 0, np.empty(0, np.int64)
        if base:
            parent = self.open(base)
            writer.remove(without)
            dead = np.union1d(parent.dead, np.array(parent.keywords.rows_of(without), np.int64))
            kept, merged = _split_off_small_tail(parent.segments)
            for segment in kept:
                for file in (self._folder / base / "segments").glob(f"{segment.name}.*"):
                    os.link(file, folder / "segments" / file.name)
            segments, next_row = [segment.name for segment in kept], parent.seal.next_row
            if merged:
                numbers = np.concatenate([segment.numbers for segment in merged])
                live, dead = np.setdiff1d(numbers, dead), np.setdiff1d(dead, numbers)
                if len(live):
                    segments.append(write_segment(folder / "segments", live, parent.batch(live.tolist())))
        for batch in batches:
            numbers = np.arange(next_row, next_row + len(batch.rows))
            writer.add(next_row, batch.rows, terms.row_terms(batch.rows, spread))
            segments.append(write_segment(folder / "segments", numbers, batch))
            next_row += len(batch.rows)
        writer.seal()
        np.save(folder / "dead.npy", dead)
        files = (file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))
        sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
        # After a power cut, a seal must not vouch for files that never reached the disk. Linked ones have.
        _flush(file for file in (folder / name for name in sizes) if file.stat().st_nlink == 1)
        checksums = record_checksums(folder, sizes, self._folder / base if base else None)
        _flush([checksums, folder / "segments", folder / "keywords"])
        (folder / SEAL).write_bytes(msgspec.json.encode(Seal(meta, tuple(segments), next_row, sizes)))
        _flush([folder / SEAL, folder, self._folder])

    def drop(self, generation: str) -> None:
        (self._folder / generation / SEAL).unlink(missing_ok=True)
        shutil.rmtree(self._folder / generation, ignore_errors=True)


def _allow_open_files() -> None:
    """Each mapped file holds a descriptor: 600 in an index of a million chunks, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := _OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _flush(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _split_off_small_tail(segments: list[Segment]) -> tuple[list[Segment], list[Segment]]:
    """Each release adds a segment. Once several small ones trail, they are rewritten as one."""
    cut = len(segments)
    while cut and len(segments[cut - 1].numbers) < _MERGE_BELOW_ROWS:
        cut -= 1
    if len(segments) - cut <= _MAX_SMALL_SEGMENTS:
        return segments, []
    # Leave a much larger first one alone, so that a row is rewritten only a few times on its way up.
    while len(segments) - cut > 2 and len(segments[cut].numbers) > 2 * sum(len(s.numbers) for s in segments[cut + 1 :]):
        cut += 1
    return segments[:cut], segments[cut:]
