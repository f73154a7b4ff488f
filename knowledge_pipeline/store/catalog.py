"""The store: its format version, its tables and its blobs."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import msgspec
from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.decisions import Alert, Decision
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.events import Event
from knowledge_pipeline.model.parses import CanonicalDocument, ParseFailure
from knowledge_pipeline.model.records import Chunk, Embedding, Mark, Registration, Snapshot
from knowledge_pipeline.model.relations import Relation, Signature
from knowledge_pipeline.model.releases import EntryChange, Generation, Release, Verdict
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.news import News
from knowledge_pipeline.store.s3 import SCHEME, S3Access
from knowledge_pipeline.store.select import open_objects
from knowledge_pipeline.store.table import Partition, Table

FORMAT_VERSION = 1
_STAMP = "store.json"
_SOURCE, _TENANT, _COLLECTION = ("tenant", "source"), ("tenant",), ("collection",)


class _Stamp(Struct):
    format_version: int
    id: str = ""


class Store:
    def __init__(self, settings: Settings, s3: S3Access | None = None) -> None:
        self.settings = settings
        self.s3 = s3 or S3Access()
        self.objects = at = open_objects(settings, self.s3)
        self._stamp = self._read_stamp()
        self.snapshots = Table(at, "raw_snapshots", Snapshot, partition_by=_SOURCE, key=("path",), log=True)
        self.canonical = Table(
            at,
            "canonical_documents",
            CanonicalDocument,
            partition_by=_TENANT,
            key=("parse_key",),
            content="canonical_digest",
            bulky=True,
        )
        self.quarantine = Table(at, "quarantine", ParseFailure, partition_by=_TENANT, key=("parse_key",), log=True)
        self.versions = Table(
            at, "document_versions", Registration, partition_by=_SOURCE, key=("source_object_id",), log=True
        )
        self.chunks = Table(
            at,
            "chunks",
            Chunk,
            partition_by=_SOURCE,
            key=("representation_id", "chunk_id"),
            content="input_digest",
            bulky=True,
        )
        self.embeddings = Table(
            at, "embeddings", Embedding, partition_by=("tenant", "model"), key=("input_digest",), bulky=True
        )
        self.events = Table(at, "events", Event, partition_by=_SOURCE, key=("event_id",))
        self.signatures = Table(
            at, "signatures", Signature, partition_by=_TENANT, key=("text_digest", "method"), bulky=True
        )
        self.relations = Table(
            at, "duplicate_relations", Relation, partition_by=_COLLECTION, key=("from_id", "to_id"), log=True
        )
        self.generations = Table(at, "index_generations", Generation, partition_by=_COLLECTION, key=("generation",))
        self.entries = Table(
            at, "generation_entries", EntryChange, partition_by=_COLLECTION, key=("difference", "document_id")
        )
        self.verdicts = Table(at, "verdicts", Verdict, partition_by=_COLLECTION, key=("generation", "gate"), log=True)
        self.releases = Table(at, "releases", Release, partition_by=_COLLECTION, key=("generation",), log=True)
        self.decisions = Table(at, "decisions", Decision, partition_by=_COLLECTION, key=("kind", "subject"), log=True)
        self.alerts = Table(at, "alerts", Alert, partition_by=_COLLECTION, key=("condition",), log=True)
        self.marks = Table(at, "marks", Mark, partition_by=_TENANT, key=("stage", "partition"), log=True)
        self.distant = settings.store.startswith(SCHEME)
        self.has_own_index = self.distant and settings.index == "embedded"  # other machines then have theirs
        self.news, self._opened = News(), not self.distant
        for table in self.tables:
            table.news = self.news
        self._marks: dict[str, tuple[object, dict[tuple[str, str], Mark]]] = {}

    @property
    def tables(self) -> list[Table[Any]]:
        return [value for value in vars(self).values() if isinstance(value, Table)]

    def steady(self) -> AbstractContextManager[None]:
        """See `News`. A table on S3 takes ten round trips to open, so the first call opens them all at once."""
        if not self._opened:
            self._opened = True
            with ThreadPoolExecutor(len(self.tables)) as pool:
                for table in self.tables:
                    pool.submit(table.listing)  # whoever needs a table meets its fault again
        return self.news.steady()

    @property
    def id(self) -> str | None:
        """Tells this store's indexes from another's on a shared cluster. None until `create`."""
        self._stamp = self._stamp or self._read_stamp()
        return self._stamp.id if self._stamp else None

    def create(self) -> None:
        """Makes the store if there is none. Whatever writes calls this first; reading leaves no trace."""
        if not self.id:
            self.objects.create(_STAMP, msgspec.json.encode(_Stamp(FORMAT_VERSION, uuid.uuid4().hex)))
            self.objects.create(".gitignore", b"*\n")

    def _read_stamp(self) -> _Stamp | None:
        if (data := self.objects.read(_STAMP)) is None:
            return None
        try:
            stamp = msgspec.json.decode(data, type=_Stamp)
        except msgspec.DecodeError as error:
            raise PipelineError(f"{self.objects.uri(_STAMP)} is damaged ({error}). Restore it from a backup.") from None
        if stamp.format_version > FORMAT_VERSION:
            raise UsageError(
                f"The store {self.settings.store} has format {stamp.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade knowledge-pipeline. Nothing was changed."
            )
        return stamp

    def place_of(self, source: str) -> tuple[str, str]:
        """The partition of a source, in the tables that are partitioned by source."""
        return self.settings.tenant_of(source), source

    def registry(self, source: str) -> Partition[Registration]:
        return self.versions[self.place_of(source)]

    def mark(self, tenant: str, stage: str, partition: str) -> Mark | None:
        listing, known = self.marks.listing(), self._marks.get(tenant)
        if not known or known[0] is not listing:  # a run asks a hundred times
            known = self._marks[tenant] = listing, {(m.stage, m.partition): m for m in self.marks[tenant].current()}
        return known[1].get((stage, partition))

    def registries(self, tenant: str) -> list[Partition[Registration]]:
        """The registry of each source that the tenant has or has had."""
        return [part for part in self.versions.partitions() if part.values["tenant"] == tenant]

    def put_blob(self, tenant: str, data: bytes) -> str:
        digest = ids.bytes_digest(data)
        self.objects.put(blob_key(tenant, digest), data)
        return digest

    def blob(self, tenant: str, digest: str) -> bytes:
        key = blob_key(tenant, digest)
        data = self.objects.read(key)
        if data is None or ids.bytes_digest(data) != digest:
            raise PipelineError(
                f"The blob {self.objects.uri(key)} is {'missing' if data is None else 'damaged'}. "
                "`kp sync --full` captures it again if the file is still at its source."
            )
        return data


def blob_key(tenant: str, digest: str) -> str:
    return f"blobs/{tenant}/{digest[:2]}/{digest}"
