"""Turns a parsed scan into registry rows. It alone assigns ids, infers tombstones and holds changes."""

from itertools import count

import polars as pl
from msgspec.structs import replace

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.records import Hold, Registration, Snapshot
from knowledge_pipeline.model.releases import Cursor
from knowledge_pipeline.stages.identify.describe import describe
from knowledge_pipeline.stages.identify.register import Observed, Parse, kind_of_change, register
from knowledge_pipeline.stages.identify.renames import match_renames
from knowledge_pipeline.store.registry import AT_SOURCE, Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window

BULK_SHARE, BULK_COUNT = 0.15, 10


def _inputs(run: Run, source: str) -> Inputs | None:
    settings = run.settings
    if not (parsed := run.store.mark(settings.tenant_of(source), "parse", source)):
        return None
    collection = settings.sources[source].collection
    described_by = (settings.sources[source], settings.collections[collection].classes, settings.timezone)
    cursors = {
        "snapshots": parsed.cursors["snapshots"],
        "parses": parsed.seq,
        "decisions": run.store.decisions[collection].head(),
    }
    return Inputs(ids.record_digest((parsed.contract, described_by)), cursors)


def _work(run: Run, source: str, window: Window) -> Done:
    # One commit, so that a rename is never half recorded.
    return Done(len(run.store.registry(source).commit(lambda: _Identification(run, source, window).rows())))


class _Identification:
    def __init__(self, run: Run, source: str, window: Window) -> None:
        self._run, self._source, self._tenant = run, source, run.settings.tenant_of(source)
        cursor = Cursor({source: run.store.registry(source).head()}, window.until["decisions"], run.now)
        self._registry = Registry(run.store, run.settings.sources[source].collection, cursor)
        # A decision or a retry can settle these with no new snapshot.
        waiting = self._registry.objects(pl.col("hold").is_not_null() | (pl.col("state") == "quarantined"))
        paths = waiting.select("path").collect().to_series()
        snapshots = run.store.snapshots[self._tenant, source]
        due = (pl.col("seq") > window.of("snapshots")["after"]) | among("path", paths) | (pl.col("state") == "suspect")
        latest = snapshots.latest(until=window.until["snapshots"]).filter(due).sort("path")
        self._snapshots = {snapshot.path: snapshot for snapshot in snapshots.read(latest)}
        known = self._registry.read(among("path", set(self._snapshots)), pl.col("state") != "deleted")
        self._by_path = {row.path: row for row in known}
        mark = run.store.mark(self._tenant, IDENTIFY.name, source)
        self._seen_before = mark.cursors["snapshots"] if mark else 0
        self._rows: list[Registration] = []
        self._document_ids: dict[str, str] = {}  # by business id

    def rows(self) -> list[Registration]:
        observed = self._observe()
        self._load_business_ids({id for seen in observed if (id := seen.description.business_id)})
        for seen in observed:  # a source's own id outranks the path
            path, own = seen.snapshot.path, seen.snapshot.native_id
            if (row := self._by_path.get(path)) and row.native_id and own and row.native_id != own:
                self._by_path[f"{path}\0"] = self._by_path.pop(path)
                self._snapshots[f"{path}\0"] = replace(seen.snapshot, state="absent")
        gone = {
            row.source_object_id: (row, self._snapshots[path])
            for path, row in self._by_path.items()
            if self._snapshots[path].state in ("absent", "suspect")
        }
        arrived = [seen for seen in observed if seen.snapshot.path not in self._by_path]
        matches = match_renames((row for row, _ in gone.values()), arrived)
        if unmatched := [seen for seen in arrived if seen.snapshot.path not in matches]:
            matches |= match_renames(self._registry.read(pl.col("state") == "deleted"), unmatched)
        taken = set(self._registry.history().select("source_object_id").collect().to_series()) if arrived else set()
        for seen in observed:
            match = matches.get(seen.snapshot.path)
            old = match.row if match else self._by_path.get(seen.snapshot.path) or self._new_object(seen, taken)
            gone.pop(old.source_object_id, None)
            new = register(self._run, self._with_document(old, seen), seen, self._registry.approved)
            self._record(old, new, seen.snapshot, match.evidence if match else None)
        for path, row in self._by_path.items():
            if (snapshot := self._snapshots[path]).state == "excluded":
                self._record(row, replace(row, state="excluded", reason=snapshot.reason, hold=None), snapshot)
        self._delete([(row, snapshot) for row, snapshot in gone.values() if snapshot.state == "absent"])
        return self._rows

    def _observe(self) -> list[Observed]:
        store, settings = self._run.store, self._run.settings
        present = [row for row in self._snapshots.values() if row.state in ("present", "unreadable")]
        keys = {row.path: key for row in present if (key := row.parse_key(self._tenant))}
        wanted = among("parse_key", set(keys.values()))
        summaries = store.canonical[self._tenant].latest(wanted).select(Parse._fields).collect()
        parses = {values[0]: Parse(*values) for values in summaries.iter_rows()}
        failures = {
            failure.parse_key: f"{failure.message[:1].upper()}{failure.message[1:]}. {failure.next_action}"
            for failure in store.quarantine[self._tenant].current(wanted)
        }
        observed = []
        for row in present:
            key = keys.get(row.path, "")
            failure = failures.get(key) if key else f"At the source, {row.reason}."
            if key in parses or failure:  # else the parser has changed, and its new mark will bring this back
                description = describe(settings.sources[self._source], row, settings.timezone)
                observed.append(Observed(row, description, parses.get(key), failure))
        return observed

    def _load_business_ids(self, wanted: set[str]) -> None:
        rows = self._registry.history().filter(among("business_id", wanted)).sort("seq", descending=True)
        self._document_ids = dict(rows.select("business_id", "document_id").collect().rows()) if wanted else {}

    def _new_object(self, seen: Observed, taken: set[str]) -> Registration:
        snapshot, place = seen.snapshot, (self._tenant, self._source)
        candidates = (ids.source_object_id(*place, snapshot.path, snapshot.raw_digest or "", n) for n in count())
        object_id = next(candidate for candidate in candidates if candidate not in taken)
        business_id = seen.description.business_id
        return Registration(
            source=self._source,
            source_object_id=object_id,
            document_id=ids.document_id(*place, f"id:{business_id}" if business_id else object_id),
            path=snapshot.path,
            state="deleted",
            change="added",
            raw_digest=None,
            access=Access(),
            event_time=snapshot.event_time,
            observed_at=snapshot.observed_at,
            recorded_at=self._run.now,
            run_id=self._run.id,
        )

    def _with_document(self, row: Registration, seen: Observed) -> Registration:
        """Files that share a business id are one document. The first to claim an id keeps its `document_id`."""
        business_id = seen.description.business_id
        if not business_id or business_id == row.business_id:
            return row
        own = ids.document_id(self._tenant, self._source, f"id:{business_id}") if row.business_id else row.document_id
        document_id = self._document_ids.setdefault(business_id, own)
        if document_id != row.document_id:  # its versions belong to the document that it leaves
            row = replace(row, version=None, standby=None)
        return replace(row, business_id=business_id, document_id=document_id)

    def _delete(self, absent: list[tuple[Registration, Snapshot]]) -> None:
        new = [row for row, _ in absent if row.at_source and not (row.hold and row.hold.kind == "deletion")]
        held_before = sum(row.at_source for row, _ in absent) - len(new)
        total = self._registry.objects(AT_SOURCE).select(pl.len()).collect().item() - held_before if new else 0
        bulk = len(new) == total or (len(new) > BULK_COUNT and len(new) > BULK_SHARE * total)
        for row, snapshot in absent:
            hold = row.hold if row.hold and row.hold.kind == "deletion" else None
            if row.at_source and not hold and bulk:
                finding = "deletion:" + ids.digest(row.source_object_id, snapshot.seq)
                hold = Hold("deletion", finding, f"{len(new)} of the source's {total} documents vanished in one scan")
            if hold and not self._registry.approved(hold.finding):
                self._record(row, replace(row, hold=hold), snapshot)
            else:
                self._record(row, replace(row, state="deleted", reason=None, hold=None, turns=()), snapshot)

    def _record(self, old: Registration, new: Registration, snapshot: Snapshot, evidence: str | None = None) -> None:
        if new == old:
            return
        observed = snapshot.seq > self._seen_before  # else a setting or a decision caused it
        stamped = replace(
            new,
            change=kind_of_change(old, new),
            evidence=evidence,
            event_time=snapshot.event_time if observed else self._run.now,
            observed_at=snapshot.observed_at if observed else self._run.now,
            recorded_at=self._run.now,
            run_id=self._run.id,
        )
        self._rows.append(stamped)


IDENTIFY = Stage("identify", _inputs, _work)
