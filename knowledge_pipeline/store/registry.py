"""What a collection should serve, read from the registry and the decisions at some point in their history."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import polars as pl

from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.force import Revocations, Succession, UnclearOrder, in_force, is_waiting
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Cursor, Entry
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.table import among

AT_SOURCE = ~pl.col("state").is_in(["deleted", "excluded"])
QUARANTINED = pl.col("state").is_in(["quarantined", "hidden"])


class Registry:
    """One collection as it stood at `cursor`. It reads today's tables, never Delta's old versions."""

    def __init__(self, store: Store, collection: str, cursor: Cursor) -> None:
        self._store, self._collection, self.cursor = store, collection, cursor
        self._tenant = store.settings.collections[collection].tenant
        self.decisions: list[Decision] = store.decisions[collection].current(until=cursor.decisions)
        self._approved = {d.subject for d in self.decisions if d.kind == "approve" and not d.lifted}
        self.revocations = Revocations(self.decisions)
        # Pairs of source objects, the newer first, as people have ordered them.
        self.supersessions = [
            (d.source_object_id, d.other_source_object_id)
            for d in self.decisions
            if d.relation in ("same", "supersedes") and d.source_object_id and d.other_source_object_id and not d.lifted
        ]

    @classmethod
    def newest(cls, store: Store, collection: str, now: datetime) -> Registry:
        heads = {source: store.registry(source).head() for source in store.settings.sources_of(collection)}
        return cls(store, collection, Cursor(heads, store.decisions[collection].head(), now))

    def history(self, since: Cursor | None = None) -> pl.LazyFrame:
        """Every row, or those that `since` has not seen."""
        parts = [
            self._store.versions[self._tenant, source].scan(since.sources.get(source, 0) if since else 0, head)
            for source, head in self.cursor.sources.items()
        ]
        return pl.concat(parts) if parts else pl.LazyFrame(schema=self._store.versions.schema)

    def objects(self, *where: pl.Expr) -> pl.LazyFrame:
        """The current row of each source object that meets the conditions."""
        versions = self._store.versions
        parts = [versions[self._tenant, source].latest(until=head) for source, head in self.cursor.sources.items()]
        rows = pl.concat(parts) if parts else pl.LazyFrame(schema=versions.schema)
        return rows.filter(*where) if where else rows

    def backlog(self, since: Cursor, released: Cursor) -> pl.LazyFrame:
        """The rows after `since` that can be late. A source's first import cannot, nor what waits for a person."""
        imported = [source for source, seq in released.sources.items() if seq]
        return self.history(since).filter(among("source", imported), pl.col("hold").is_null())

    def read(self, *where: pl.Expr) -> list[Registration]:
        return from_frame(Registration, self.objects(*where).sort("source", "path", "seq").collect())

    def documents(self, document_ids: Iterable[str] | None = None) -> dict[str, list[Registration]]:
        """The source objects of each of these documents, or of all."""
        grouped: dict[str, list[Registration]] = defaultdict(list)
        for row in self.read(*([] if document_ids is None else [among("document_id", set(document_ids))])):
            grouped[row.document_id].append(row)
        return grouped

    def successors(self) -> list[Registration]:
        newer = {newer for newer, _ in self.supersessions}
        return self.read(among("source_object_id", newer)) if newer else []

    def served(self, document_ids: Iterable[str] | None = None) -> tuple[dict[str, Entry], dict[str, str]]:
        """The entries in force, and for each document whose versions have no clear order, the files in question."""
        entries, unclear = {}, {}
        waiting = {row.source_object_id for row in self.successors() if is_waiting(row, self.cursor.at)}
        succession = Succession(self.supersessions, waiting)
        for document_id, rows in self.documents(document_ids).items():
            try:
                if entry := in_force(succession.standing(rows), self.revocations, self.cursor.at):
                    entries[document_id] = entry
            except UnclearOrder as files:
                unclear[document_id] = str(files)
        return entries, unclear

    def touched_since(self, since: Cursor) -> set[str]:
        """The documents that may be served differently than at `since`: by a new row, a decision or a date."""
        moved = self.history(since).select("source_object_id").collect().to_series()
        passed = pl.element().is_between(since.at, self.cursor.at, closed="right")
        touched = among("source_object_id", moved) | pl.col("turns").list.eval(passed).list.any()
        if self.supersessions:  # they are few, and depend on another object's state
            touched |= among("source_object_id", {either for pair in self.supersessions for either in pair})
        found = set(self.history().filter(touched).select("document_id").collect().to_series())
        return found | self.decided_since(since)

    def decided_since(self, since: Cursor) -> set[str]:
        """The documents that a decision newer than `since` binds to."""
        recent = [d for d in self.decisions if d.seq > since.decisions and d.document_id]
        if not recent:
            return set()
        bound = among("raw_digest", {d.raw_digest for d in recent if d.raw_digest})
        for decision in recent:
            bound |= (pl.col("source") == pl.lit(decision.source)) & (pl.col("path") == pl.lit(decision.path))
        found = self.history().filter(bound).select("document_id").collect().to_series()
        return {*found, *filter(None, (named for d in recent for named in (d.document_id, d.other_document_id)))}

    def next_turn(self) -> datetime | None:
        """The first moment after the cursor at which a date changes what is in force."""
        turns = self.objects(pl.col("turns").list.len() > 0).select(pl.col("turns").explode()).collect().to_series()
        return min((turn for turn in turns if turn > self.cursor.at), default=None)

    def quarantine(self) -> dict[str, Registration]:
        """The quarantined objects, by finding."""
        return {row.quarantine_finding: row for row in self.read(QUARANTINED)}

    def approved(self, finding: str) -> bool:
        return finding in self._approved


def servable(rows: Iterable[Registration]) -> list[Entry]:
    """One entry for each representation of these rows that is in force, was, or may come to be."""
    entries = {
        version.representation_id: Entry.of(row, version)
        for row in rows
        if row.state in ("live", "quarantined")
        for version in (row.version, row.standby)
        if version and version.metadata.status != "draft"
    }
    return list(entries.values())
