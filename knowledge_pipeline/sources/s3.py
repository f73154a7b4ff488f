"""The objects under a prefix of an S3 bucket."""

import unicodedata
from collections.abc import Iterator
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from knowledge_pipeline.model.errors import SourceError, UsageError
from knowledge_pipeline.sources.base import Listing, SourceObject
from knowledge_pipeline.sources.sidecars import LATENCY, SecondLook, described
from knowledge_pipeline.sources.spelling import add_listed
from knowledge_pipeline.store.s3 import Location, S3Access, reporting

_MARKERS = ("/", "_$folder$")  # what consoles and Hadoop leave for a folder


def _folder(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _date_of(answer: dict[str, Any]) -> datetime:
    return parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])


class S3Source:
    def __init__(self, s3: S3Access, uri: str, own_prefix: str | None = None) -> None:
        """`own_prefix` is the s3:// address of the store, whose objects are no documents even where they lie here."""
        self._s3, self._place = s3, Location.of(uri)
        self._bucket, self._prefix = self._place
        own = Location.of(own_prefix) if own_prefix else None
        if own == self._place:
            raise UsageError(f"{uri} is both a source and the store. Give the store a prefix of its own.")
        inside = own and own.bucket == self._bucket and own.prefix.startswith(self._prefix)
        self._own = own.prefix if own and inside else None
        self._again = SecondLook(lambda folder: (self._describe(entry).path for entry in self._within(folder)))

    def list(self) -> Listing:
        objects: dict[str, SourceObject] = {}
        with reporting(f"{self._place.uri()} cannot be listed", SourceError):
            entries = (entry for entry in self._entries() if not entry["Key"].endswith(_MARKERS))
            found = {entry["Key"]: self._describe(entry) for entry in entries}.values()
        # Of two spellings the composed one keeps the path, whichever came first.
        for item in sorted(found, key=lambda item: item.key != self._prefix + item.path):
            if not (item.excluded and item.path in objects):  # a hidden folder is listed once
                add_listed(objects, item)
        return Listing(list(objects.values()))

    def _entries(self) -> Iterator[dict[str, Any]]:
        """A sidecar is written before its file, which may be on a page that was fetched after the sidecar's."""
        began, written_meanwhile = None, set()
        for page in self._pages():
            for entry in (entry for entry in page.get("Contents", []) if not self._is_own(entry["Key"])):
                if began and entry["LastModified"] >= began:
                    written_meanwhile.add(_folder(entry["Key"]))
                yield entry
            began = began or _date_of(page) - LATENCY
        for folder in written_meanwhile:
            yield from (entry for entry in self._within(folder) if described(entry["Key"]))

    def _pages(self) -> Iterator[dict[str, Any]]:
        position: dict[str, str] = {}
        while True:
            page = self._s3.client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, **position)
            entries = page.get("Contents", [])
            yield page
            if not page["IsTruncated"]:
                return
            past_store = {"StartAfter": f"{self._own}~"}  # the store may hold far more objects than the source
            if entries and self._is_own(last := entries[-1]["Key"]) and last < past_store["StartAfter"]:
                position = past_store
            else:
                position = {"ContinuationToken": page["NextContinuationToken"]}

    def _within(self, folder: str) -> Iterator[dict[str, Any]]:
        for page in self._s3.client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=folder, Delimiter="/"
        ):
            yield from page.get("Contents", [])

    def _is_own(self, key: str) -> bool:
        return self._own is not None and key.startswith(self._own)

    def _describe(self, entry: dict[str, Any]) -> SourceObject:
        key = entry["Key"]
        path = unicodedata.normalize("NFC", key.removeprefix(self._prefix))
        parts = path.split("/")
        if {"", ".", ".."} & set(parts):  # `hr//pay.md` and `./hr/pay.md` could slip past a rule for `hr/*`
            return SourceObject(path=path, key=key, revision="", excluded="its key has an empty, `.` or `..` part")
        for depth, folder in enumerate(parts[:-1], 1):
            if folder.startswith("."):
                hidden = "/".join(parts[:depth])
                return SourceObject(path=f"{hidden}/", key=key, revision="", excluded="a hidden folder")
        # The date tells a return to earlier bytes from no change, should a read have fallen in between.
        revision = f"{entry['ETag'].strip(chr(34))}:{entry['Size']}:{entry['LastModified'].timestamp():.0f}"
        return SourceObject(
            path=path,
            key=key,
            revision=revision,
            size=entry["Size"],
            modified_at=entry["LastModified"],
            spelled=None if key.isascii() else key.removeprefix(self._prefix),
        )

    def read(self, item: SourceObject) -> bytes:
        with reporting("it cannot be read", SourceError):
            answer = self._s3.client.get_object(Bucket=self._bucket, Key=item.key)
            data = bytes(answer["Body"].read())
            if item.revision and not item.revision.startswith(answer["ETag"].strip('"')):
                self._again.require_no_sidecar(_folder(item.key), item.path, answer["LastModified"], _date_of(answer))
        return data

    def exists(self, path: str) -> bool:
        spellings = {path, unicodedata.normalize("NFD", path)}
        with reporting(f"{self._place.uri(path)} cannot be checked", SourceError):
            return any(self._s3.exists(self._bucket, self._prefix + spelling) for spelling in spellings)
