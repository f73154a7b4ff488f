"""Turns a parsed scan into registry rows. It alone assigns ids, infers tombstones and holds changes."""

import itertools
from copy import replace
from functools import cached_property, reduce

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.records import Hold, Registration, Snapshot
from knowledge_pipeline.model.releases import Cursor
from knowledge_pipeline.model.words import count
from knowledge_pipeline.stages.identify.describe import DEFAULT_ALLOW, describe
from knowledge_pipeline.stages.identify.documents import Documents, decided_since
from knowledge_pipeline.stages.identify.edited import Profiles
from knowledge_pipeline.stages.identify.register import Observed, Parse, kind_of_change, register
from knowledge_pipeline.stages.identify.renames import Pairing
from knowledge_pipeline.stages.identify.separated import separated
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
        decided = decided_since(self._registry, window.of("decisions")["after"])
        waiting = self._registry.objects(pl.col("hold").is_not_null() | (pl.col("state") == "quarantined") | decided)
        paths = waiting.select("path").collect().to_series()
        snapshots = run.store.snapshots[self._tenant, source]
        due = (pl.col("seq") > window.of("snapshots")["after"]) | among("path", paths) | (pl.col("state") == "suspect")
        latest = snapshots.latest(until=window.until["snapshots"]).filter(due).sort("path")
        self._snapshots = {snapshot.path: snapshot for snapshot in snapshots.read(latest)}
        known = self._registry.read(among("path", set(self._snapshots)), pl.col("state") != "deleted")
        self._known = {row.path: row for row in known}
        mark = run.store.mark(self._tenant, IDENTIFY.name, source)
        self._seen_before = mark.cursors["snapshots"] if mark else 0
        self._rows: list[Registration] = []

    def rows(self) -> list[Registration]:
        observed = self._observe()
        pairing = self._pair(observed)
        matched = {match.row.source_object_id for match in pairing.matches.values()}
        self._take_back_renames(pairing)
        named = [seen.description.business_id for seen in observed]
        named += [match.row.business_id for match in pairing.matches.values()]
        documents = Documents(self._run, self._source, self._registry, filter(None, named))
        for seen in observed:
            old, evidence = pairing.matches.get(seen.path) or (self._new_object(seen), None)
            row = documents.assign(old, seen.description.business_id, new=not old.seq)
            row = _no_wider_than(pairing.lookalikes.get(seen.path, []), row)
            row = register(self._run, row, seen, self._registry.approved)
            joined = not old.version or old.document_id != row.document_id
            self._record(old, documents.with_parent(row) if joined else row, seen.snapshot, evidence)
        observed_paths, absent = {seen.path for seen in observed}, []
        for row in (row for row in self._known.values() if row.source_object_id not in matched):
            snapshot = self._snapshots[row.path]
            if snapshot.state == "excluded":
                self._record(row, replace(row, state="excluded", reason=snapshot.reason, hold=None), snapshot)
            elif row.path in observed_paths:
                self._record(row, _tombstone(row, "another document has taken its path"), snapshot)
            elif snapshot.state == "absent" and (snapshot.reason or not row.at_source):
                self._record(row, _tombstone(row, snapshot.reason), snapshot)
            elif snapshot.state == "absent":
                absent.append(row)
        self._delete_or_hold(absent)
        return self._rows

    def _observe(self) -> list[Observed]:
        store, settings = self._run.store, self._run.settings
        present = [row for row in self._snapshots.values() if row.state in ("present", "unreadable")]
        keys = {row.path: key for row in present if (key := row.parse_key(self._tenant))}
        summaries = store.canonical[self._tenant].having(set(keys.values())).select(Parse._fields).collect()
        parses = {values[0]: Parse(*values) for values in summaries.iter_rows()}
        failures = {
            failure.parse_key: f"{failure.message[:1].upper()}{failure.message[1:]}. {failure.next_action}"
            for failure in store.quarantine[self._tenant].current(among("parse_key", set(keys.values())))
        }
        observed = []
        for row in present:
            key = keys.get(row.path, "")
            failure = failures.get(key) if key else f"At the source, {row.reason}."
            if key in parses or failure:  # else the parser has changed, and its new mark will bring this back
                description = describe(settings.sources[self._source], row, settings.timezone)
                observed.append(Observed(row, description, parses.get(key), failure))
        return observed

    def _pair(self, observed: list[Observed]) -> Pairing:
        pairing = Pairing(Profiles(self._run.store.canonical[self._tenant]))
        gone = [row for path, row in self._known.items() if self._snapshots[path].state in ("absent", "suspect")]
        pairing.follow(observed, self._known, gone)
        if unmatched := [seen for seen in observed if seen.path not in pairing.matches]:
            pairing.restore(self._registry.read(pl.col("state") == "deleted", _reminiscent_of(unmatched)), unmatched)
        return pairing

    def _take_back_renames(self, pairing: Pairing) -> None:
        """The old object ends where it was, and the file starts afresh, though no more open than it is now."""
        before = separated(self._registry)
        for path, (row, _) in list(pairing.matches.items()):
            if last := before.get(row.source_object_id):
                del pairing.matches[path]
                pairing.lookalikes[path].append(row)
                self._record(row, _tombstone(last, f"{path} was declared another document"), self._snapshots[path])

    @cached_property
    def _object_ids(self) -> set[str]:
        return set(self._registry.history().select("source_object_id").unique().collect().to_series())

    def _new_object(self, seen: Observed) -> Registration:
        snapshot, place = seen.snapshot, (self._tenant, self._source)
        candidates = (
            ids.source_object_id(*place, snapshot.path, snapshot.raw_digest or "", n) for n in itertools.count()
        )
        object_id = next(candidate for candidate in candidates if candidate not in self._object_ids)
        return Registration(
            source=self._source,
            source_object_id=object_id,
            document_id=ids.document_id(*place, object_id),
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

    def _delete_or_hold(self, absent: list[Registration]) -> None:
        holds = {row.path: row.hold for row in absent if row.hold and row.hold.kind == "deletion"}
        new = len(absent) - len(holds)
        total = self._registry.objects(AT_SOURCE).select(pl.len()).collect().item() - len(holds) if new else 0
        bulk = new == total or (new > BULK_COUNT and new > BULK_SHARE * total)
        for row in absent:
            snapshot, hold = self._snapshots[row.path], holds.get(row.path)
            if bulk and not hold:
                finding = "deletion:" + ids.digest(row.source_object_id, snapshot.seq)
                reason = f"{new:,} of the source's {count(total, 'document')} vanished in one scan"
                hold = Hold("deletion", finding, reason)
            held = hold and not self._registry.approved(hold.finding)
            self._record(row, replace(row, hold=hold) if held else _tombstone(row, None), snapshot)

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


def _tombstone(row: Registration, reason: str | None) -> Registration:
    return replace(row, state="deleted", reason=row.reason if row.reason == "purged" else reason, hold=None, turns=())


def _no_wider_than(lookalikes: list[Registration], row: Registration) -> Registration:
    """A file that may be a restricted one in a new place starts from that one's access, as if it were."""
    if not (restricted := [other for other in lookalikes if set(other.access_basis) - {DEFAULT_ALLOW}]):
        return row
    rows = [row, *restricted] if row.seq else restricted
    basis = tuple(dict.fromkeys(part for other in rows for part in other.access_basis))
    return replace(row, access=reduce(Access.narrowed_to, (other.access for other in rows)), access_basis=basis)


def _reminiscent_of(arrived: list[Observed]) -> pl.Expr:
    """Picks the few tombstones that one of these files could be the return of."""
    told = [seen.snapshot.statement for seen in arrived]
    wanted = {
        "raw_digest": [seen.snapshot.raw_digest for seen in arrived],
        "native_id": [seen.snapshot.native_id for seen in arrived],
        "business_id": [seen.description.business_id for seen in arrived],
        "path": [statement.moved_from for statement in told if statement],
    }
    names = [seen.path.rpartition("/")[2].lower() for seen in arrived]
    titles = [seen.title for seen in arrived if seen.title]
    return pl.any_horizontal(
        *(among(column, set(filter(None, values))) for column, values in wanted.items()),
        pl.col("path").str.split("/").list.last().str.to_lowercase().is_in(names),
        pl.col("version").str.json_path_match("$.metadata.title").is_in(pl.Series(titles, dtype=pl.String).implode()),
    )


IDENTIFY = Stage("identify", _inputs, _work)
