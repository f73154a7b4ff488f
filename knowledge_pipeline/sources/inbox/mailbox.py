"""The files of an inbox, in a folder or under an S3 prefix, read on from where the last scan stopped."""

import codecs
import io
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import BinaryIO, NamedTuple

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.metadata import read_json
from knowledge_pipeline.model.text import decode
from knowledge_pipeline.sources.base import Listing, SourceObject
from knowledge_pipeline.sources.places import in_bucket, open_place
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.objects import LocalObjects
from knowledge_pipeline.store.s3 import reporting

ABANDONED_AFTER = timedelta(minutes=10)
_BEING_WRITTEN = (".tmp", ".part", ".partial", "~")


class Position(NamedTuple):
    """Where one line stands."""

    file: str
    file_revision: str
    line: int
    start: int
    end: int
    line_digest: str


class Mailbox:
    def __init__(self, store: Store, uri: str) -> None:
        self._store, self._uri = store, uri
        self._place = open_place(store, uri)
        self._fetched: tuple[SourceObject, bytes] | None = None

    def list(self) -> Listing:
        try:
            found = self._place.list()
        except SourceError as error:
            found = Listing([], (str(error),))
        files = [
            item
            for item in found.objects
            if not (item.excluded or item.path.endswith(_BEING_WRITTEN) or "/." in f"/{item.path}")
        ]
        return Listing(sorted(files, key=lambda item: item.path), tuple(f"its inbox {p}" for p in found.problems))

    def deliver(self, lines: bytes) -> None:
        """A file of its own appears whole, and cannot interleave with another writer's lines."""
        name = f"{utc_now():%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:12]}.jsonl"
        failure = f"The inbox {self._uri} cannot be written"
        if place := in_bucket(self._uri):
            with reporting(failure, SourceError):
                self._store.s3.client.put_object(Bucket=place.bucket, Key=place.prefix + name, Body=lines)
            return
        try:
            LocalObjects(self._store.settings.resolve(self._uri)).create(name, lines)
        except OSError as error:
            raise SourceError(f"{failure}: {error.strerror}.") from None

    def lines(self, item: SourceObject, last: Position | None) -> Iterator[tuple[Position, bytes]]:
        """Those after `last`, or all if the file was written anew. A last line that is cut short waits for its end."""
        if last and last.file_revision == item.revision and last.end >= item.size:
            return
        with self._open(item) as file:
            one_document = (not last or last.line == 1) and _is_one_document(file, item.path)
            number = 0
            appended = last and (last.file_revision == item.revision or item.size > last.end)
            if last and appended and not one_document and _stands(file, last) is not None:
                number = last.line - (last.start == last.end)
            else:
                file.seek(0)
            start = file.tell()
            for line in [file.read()] if one_document else (part for block in file for part in block.splitlines(True)):
                end, number = start + len(line), number + 1
                if (one_document or not line.endswith((b"\n", b"\r"))) and not _is_json(line):
                    if not self._abandoned(item):
                        return
                    end = start  # so that it is still read if its end comes after all
                if line.strip():
                    yield Position(item.path, item.revision, number, start, end, ids.bytes_digest(line)[:32]), line
                start = end

    def line_at(self, item: SourceObject, position: Position) -> bytes | None:
        with self._open(item) as file:
            return _stands(file, position)

    def _abandoned(self, item: SourceObject) -> bool:
        # An S3 object appears whole.
        return bool(in_bucket(self._uri) or (item.modified_at and utc_now() - item.modified_at > ABANDONED_AFTER))

    @contextmanager
    def _open(self, item: SourceObject) -> Iterator[BinaryIO]:
        try:
            # On disk, only the new end of a file is read, and a writer may go on appending meanwhile.
            with io.BytesIO(self._fetch(item)) if in_bucket(self._uri) else open(item.key, "rb") as file:  # noqa: PTH123
                wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
                file.seek(0)
                yield io.BytesIO(_as_utf8(file.read())) if wide else file
        except OSError as error:
            raise SourceError(f"it cannot be read: {error.strerror}") from None

    def _fetch(self, item: SourceObject) -> bytes:
        if not self._fetched or self._fetched[0] != item:
            self._fetched = item, self._place.read(item)
        return self._fetched[1]


def _is_one_document(file: BinaryIO, name: str) -> bool:
    """Whether it is one JSON value over several lines, or the beginning of one."""
    first = file.readline()
    opens = first.removeprefix(codecs.BOM_UTF8).strip() in (b"{", b"[", b"[{") and name.lower().endswith(".json")
    return opens or (not _is_json(first) and _is_json(first + file.read()))


def _stands(file: BinaryIO, position: Position) -> bytes | None:
    """The line, if the file still has it in that place. Leaves the file at its end."""
    file.seek(position.start)
    line = file.read(position.end - position.start)
    return line if not line or ids.bytes_digest(line)[:32] == position.line_digest else None


def _as_utf8(data: bytes) -> bytes:
    with suppress(ValueError):
        return decode(data).encode()
    return data


def _is_json(line: bytes) -> bool:
    try:
        read_json(line)
    except ValueError:
        return False
    return True
