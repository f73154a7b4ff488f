"""What a collection should serve, read from the registry and the decisions at some point in their history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import replace
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.decisions import Decision
from knowledge_pipeline.model.force import Succession, UnclearOrder, in_force, is_waiting
from knowledge_pipeline.model.globs import fixed_start, has_wildcard
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Cursor, Entry
from knowledge_pipeline.model.revocations import Revocations
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.table import among

_EVER = datetime.min.replace(tzinfo=UTC)
AT_SOURCE = ~pl.col("state").is_in(["deleted", "excluded"])
QUARANTINED = pl.col("state").is_in(["quarantined", "hidden"])
TEXT = pl.col("version").str.extract(r'"text_digest":"(\w+)"')  # its first: the metadata comes later


class Registry:
    """One collection as it stood at `cursor`. It reads today's tables, never Delta's old versions."""

    def __init__(self, store: Store, collection: str, cursor: Cursor) -> None:
        self._store, self._collection, self.cursor = store, collection, cursor
        self._tenant = store.settings.collections[collection].tenant
        self.decisions: list[Decision] = store.decisions[collection].current(until=cursor.decisions)
        self._approved = {d.subject for d in self.decisions if d.kind == "approve" and not d.lifted}

    @cached_property
    def revocations(self) -> Revocations:
        return Revocations(self.decisions, self.visitors([d for d in self.decisions if d.kind == "revoke"]))

    @cached_property
    def supersessions(self) -> list[tuple[str, str]]:
        """Pairs of source objects, the newer first, as people have ordered them. A copy goes with its original."""
        ordered = [
            (d.relation, d.source_object_id, d.other_source_object_id)
            for d in self.decisions
            if d.relation in ("same", "supersedes") and d.source_object_id and d.other_source_object_id and not d.lifted
        ]
        pairs = [(newer, older) for _, newer, older in ordered]
        if replaced := [(newer, older) for relation, newer, older in ordered if relation == "supersedes"]:
            named = pl.LazyFrame(replaced, {"newer": pl.String, "source_object_id": pl.String}, orient="row")
            texts = self.history().join(named, on="source_object_id").select("newer", text=TEXT).unique()
            today = self.objects().select("source_object_id", text=TEXT).filter(pl.col("text") != ids.NO_TEXT)
            texts = texts.join(today.rename({"source_object_id": "newer"}), on=["newer", "text"], how="anti")
            copies = texts.join(today, on="text").select("newer", "source_object_id").sort(pl.all()).collect().rows()
            decided = {either for pair in pairs for either in pair}
            pairs += (pair for pair in copies if pair[1] not in decided)
        return pairs

    def visitors(self, decisions: Iterable[Decision]) -> dict[str, set[str]]:
        """By subject, the documents that have been at each decision's path, or met its pattern, since it was made."""
        standing = [d for d in decisions if not d.lifted and (d.pattern or d.path)]
        if not standing:
            return {}
        at_path: dict[tuple[str | None, str | None], list[Decision]] = defaultdict(list)
        for d in standing:
            at_path[d.source, d.path].append(d)
        patterns = [d for d in standing if d.pattern]
        starts = ["" if has_wildcard(d.pattern or "") else fixed_start(d.pattern or "").lower() for d in patterns]
        near = [pl.col("path").str.to_lowercase().str.starts_with(start) for start in starts]
        rows = self.history().filter(
            pl.col("recorded_at") >= min(d.decided_at for d in standing),
            pl.any_horizontal(among("path", {d.path for d in standing if d.path}), *near),
        )
        stays = rows.filter(AT_SOURCE).group_by("source", "path", "document_id").agg(pl.max("recorded_at")).collect()
        found: dict[str, set[str]] = defaultdict(set)
        for source, path, document_id, at in stays.iter_rows():
            for d in (*at_path.get((source, path), ()), *(d for d in patterns if d.covers(source, path))):
                if at >= d.decided_at:
                    found[d.subject].add(document_id)
        return found

    def moved_from_places(self, decisions: list[Decision]) -> Iterator[tuple[Decision, Registration, tuple[str, str]]]:
        """For each standing decision on a folder, each of its files that has gone to another, with the two folders."""
        places = {d.seq: d for d in decisions if d.pattern and not d.lifted}  # its files were decided in one commit
        paths = {(d.seq, d.document_id): d.path for d in decisions if d.seq in places and d.document_id and d.path}
        rows = self.documents({document_id for _, document_id in paths}) if paths else {}
        for (seq, document_id), path in paths.items():
            for row in rows.get(document_id, ()):
                if (
                    row.at_source
                    and not places[seq].covers(row.source, row.path)
                    and (move := moved_between(path, row.path))
                ):
                    yield places[seq], row, move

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
        for document_id, rows in self.standing(document_ids).items():
            try:
                if entry := in_force(rows, self.revocations, self.cursor.at):
                    entries[document_id] = entry
            except UnclearOrder as files:
                unclear[document_id] = str(files)
        return entries, unclear

    def standing(self, document_ids: Iterable[str] | None = None) -> dict[str, list[Registration]]:
        """Like `documents`, without the files that a person has declared superseded."""
        waiting = {row.source_object_id for row in self.successors() if is_waiting(row, self.cursor.at)}
        succession = Succession(self.supersessions, waiting)
        return {key: succession.standing(rows) for key, rows in self.documents(document_ids).items()}

    def touched_since(self, since: Cursor) -> set[str]:
        """The documents that may be served differently than at `since`: by a new row, a decision or a date."""
        moved = self.history(since).select("source_object_id").collect().to_series()
        start, end = sorted((since.at, self.cursor.at))  # a clock may have been put back
        passed = pl.element().is_between(start, end, closed="right")
        touched = among("source_object_id", moved) | pl.col("turns").list.eval(passed).list.any()
        if self.supersessions:  # they are few, and depend on another object's state
            touched |= among("source_object_id", {either for pair in self.supersessions for either in pair})
        found = set(self.history().filter(touched).select("document_id").collect().to_series())
        return found | self.decided_since(since)

    def decided_since(self, since: Cursor) -> set[str]:
        """The documents that a decision newer than `since` binds to."""
        recent = [d for d in self.decisions if d.seq > since.decisions and (d.document_id or d.pattern)]
        if not recent:
            return set()
        bound = among("raw_digest", {d.raw_digest for d in recent if d.raw_digest})
        texts = {d.text_digest for d in recent if d.text_digest}
        if older := {d.other_source_object_id or "" for d in recent if d.relation}:
            texts |= set(self.history().filter(among("source_object_id", older)).select(TEXT).collect().to_series())
        bound |= TEXT.is_in(list(filter(None, texts))) | among("path", {d.path for d in recent if d.path})
        found = set(self.history().filter(bound).select("document_id").collect().to_series())
        # Whether it was made or lifted just now, and whenever a document came by.
        placed = [replace(d, lifted=False, decided_at=_EVER) for d in recent if d.pattern]
        found.update(*self.visitors(placed).values())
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


def moved_between(old: str, new: str) -> tuple[str, str] | None:
    """The folder that a file left and the one that it came to: `hr/2027/a.md` to `people/2027/a.md` left `hr/`."""
    before, after = old.split("/")[:-1], new.split("/")[:-1]
    while len(before) > 1 and len(after) > 1 and before[-1] == after[-1]:
        before, after = before[:-1], after[:-1]
    return ("".join(f"{part}/" for part in before), "/".join(after) + "/") if after and before != after else None
