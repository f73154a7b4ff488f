"""Names the lifecycle state of a file, a document or a version. States are derived from the tables, never stored."""

from typing import Literal, NamedTuple

import polars as pl

from knowledge_pipeline.model.force import has_ended, has_started
from knowledge_pipeline.model.records import Registration, Snapshot, Version
from knowledge_pipeline.model.releases import GATES, Entry, Generation
from knowledge_pipeline.operations.generations import purged_documents
from knowledge_pipeline.operations.publish import obstacles
from knowledge_pipeline.stages.index.stage import candidate
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.workers.run import Run

StateName = Literal[
    "DISCOVERED",
    "RAW_ACCEPTED",
    "NORMALIZED",
    "CHUNKED",
    "INDEX_CANDIDATE",
    "VALIDATED",
    "ACTIVE",
    "SUPERSEDED",
    "RETIRED",
    "QUARANTINED",
    "FAILED_RETRYABLE",
    "FAILED_TERMINAL",
    "DELETION_PENDING",
    "EXCLUDED",
]


class State(NamedTuple):
    name: StateName
    reason: str


def file_state(run: Run, source: str, snapshot: Snapshot) -> State:
    """How far these bytes have come on their way to the registry."""
    if snapshot.state == "excluded":
        return State("EXCLUDED", snapshot.reason or "")
    if snapshot.state == "absent":
        return State("RETIRED", "it is gone from its source")
    if snapshot.state != "present":
        return State("FAILED_RETRYABLE", snapshot.reason or "")
    tenant = run.settings.tenant_of(source)
    wanted = pl.col("parse_key") == pl.lit(snapshot.parse_key(tenant), pl.String)
    if len(run.store.canonical[tenant].latest(wanted).select("parse_key").collect()):
        return State("NORMALIZED", "it is parsed; the next sync goes on from there")
    for failure in run.store.quarantine[tenant].current(wanted):
        reason = f"{failure.message}. {failure.next_action}"
        if failure.retry_at:
            return State("FAILED_RETRYABLE", f"{reason} It is tried again after {failure.retry_at:%H:%M} UTC.")
        return State("FAILED_TERMINAL" if failure.attempts > 1 else "QUARANTINED", reason)
    return State("RAW_ACCEPTED", "its bytes are stored; the next sync parses them")


class Lifecycle:
    """One document against the active generation and the waiting candidate."""

    def __init__(self, run: Run, collection: str, registry: Registry, document_id: str) -> None:
        self._run, self._collection, self._registry, self._id = run, collection, registry, document_id
        self.active, self._waiting = run.active(collection), candidate(run, collection)
        self.serving, self._offered = self._entry(self.active), self._entry(self._waiting)
        self.rows = registry.documents([document_id])[document_id]
        in_force, unclear = registry.served([document_id])
        self._in_force, self._unclear = in_force.get(document_id), unclear.get(document_id)

    def _entry(self, generation: Generation | None) -> Entry | None:
        generations = self._run.generations(self._collection)
        return generations.entries(generation, [self._id]).get(self._id) if generation else None

    @property
    def row(self) -> Registration:
        """The file that speaks for the document: the one in force, else the last to change."""
        wanted = self._in_force.source_object_id if self._in_force else None
        return max(self.rows, key=lambda row: (row.source_object_id == wanted, row.at_source, row.seq))

    def of_document(self) -> State:
        row, store = self.row, self._run.store
        if not self._in_force and self._id in purged_documents(self._run, self._collection):
            return State("RETIRED", "it was purged")
        if row.hold and row.hold.kind == "deletion":
            return State("DELETION_PENDING", f"{row.hold.reason}; `kp approve --kind deletion` confirms it")
        if row.state == "deleted":
            return self._leaving("it was deleted at its source")
        if row.state == "excluded":
            return State("EXCLUDED", row.reason or "")
        for snapshot in store.snapshots[store.place_of(row.source)].current(pl.col("path") == pl.lit(row.path)):
            if snapshot.state in ("absent", "suspect"):
                return State("DELETION_PENDING", f"the last scan did not see it ({snapshot.reason or 'it is gone'})")
            if row.state == "quarantined" or snapshot.raw_digest != row.raw_digest:
                state = file_state(self._run, row.source, snapshot)
                if state.name != "NORMALIZED" or row.state == "live":
                    return state
        if row.state != "live" or not row.version:
            return State("QUARANTINED", row.reason or "")
        return self.of_version(row, self._in_force.version if self._in_force else row.version)

    def of_version(self, row: Registration, version: Version) -> State:
        """`row` is the last registry row that holds the version."""
        now = self._registry.cursor.at
        today = next((r for r in self.rows if r.source_object_id == row.source_object_id), None)
        if self.active and _holds(self.serving, version) and (self._in_force or self._unclear):
            return State("ACTIVE", f"{self.active.generation} serves it")
        if self._waiting and _holds(self._offered, version):
            stops = list(obstacles(self._run, self._collection, self._waiting))
            judged = not any(stop.kind in (*GATES, "unjudged") for stop in stops)
            why = "; ".join(stop.reason for stop in stops) or "it has passed its gates"
            return State("VALIDATED" if judged else "INDEX_CANDIDATE", f"it is in {self._waiting.generation}: {why}")
        if _holds(self._in_force, version):
            return self._prepared(row, version, "the next sync indexes it")
        if not today or not today.at_source:
            return State("RETIRED", "its file is deleted or excluded")
        newest = today.version and today.version.representation_id == version.representation_id
        if newest and not has_started(version, now):
            return self._prepared(row, version, "it is a draft, or its `valid_from` has not come")
        if self._unclear and newest:
            return self._prepared(row, version, f"it is held, since these have no clear order: {self._unclear}")
        if self._in_force or not newest:
            return State("SUPERSEDED", "a later version took its place")
        if has_ended(version, now):
            return self._leaving("it is archived, or its `valid_to` has passed")
        return self._leaving("it is revoked, suppressed or withdrawn")

    def _leaving(self, why: str) -> State:
        if self.serving:
            return State("DELETION_PENDING", f"{why}; search hides it, and the next release takes it out")
        return State("RETIRED", why)

    def _prepared(self, row: Registration, version: Version, why: str) -> State:
        chunks = self._run.store.chunks[self._run.store.place_of(row.source)].scan()
        chunked = len(chunks.filter(representation_id=version.representation_id).select("chunk_id").head(1).collect())
        return State("CHUNKED" if chunked else "NORMALIZED", why)


def _holds(entry: Entry | None, version: Version) -> bool:
    return entry is not None and entry.version.representation_id == version.representation_id
