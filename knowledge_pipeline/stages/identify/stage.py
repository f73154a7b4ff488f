"""Turns a parsed scan into registry rows. It alone assigns ids, infers tombstones and holds changes."""

import itertools
from collections import defaultdict
from copy import replace
from functools import cached_property, reduce

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.clock import is_in_future, utc_now
from knowledge_pipeline.model.records import PURGED, PURGED_TEXT, Doubt, Hold, Registration, Snapshot
from knowledge_pipeline.model.releases import Cursor
from knowledge_pipeline.settings.sources import NOT_INCLUDED
from knowledge_pipeline.stages.identify.copies import Arrival, Origins
from knowledge_pipeline.stages.identify.describe import (
    DEFAULT_ALLOW,
)
from knowledge_pipeline.stages.identify.documents import Documents, decided_since
from knowledge_pipeline.stages.identify.doubts import own_doubts
from knowledge_pipeline.stages.identify.edited import Profiles
from knowledge_pipeline.stages.identify.fallback import Fallback, while_missing
from knowledge_pipeline.stages.identify.folders import ExcludedBefore, Neighbours
from knowledge_pipeline.stages.identify.losses import VANISHED, Loss, emptied, holds_of
from knowledge_pipeline.stages.identify.observed import Observed, observe
from knowledge_pipeline.stages.identify.purged import PurgedTexts
from knowledge_pipeline.stages.identify.register import kind_of_change, register
from knowledge_pipeline.stages.identify.renames import Pairing
from knowledge_pipeline.stages.identify.separated import separated
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.rejections import newest_rejection, rejections
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window

_REVISION = 2  # raise it when the same snapshots give other rows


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
        "rejections": newest_rejection(run, settings.tenant_of(source)),
    }
    return Inputs(ids.settings_digest(_REVISION, parsed.contract, described_by), cursors)


def _work(run: Run, source: str, window: Window) -> Done:
    # One commit, so that a rename is never half recorded.
    return Done(len(run.store.registry(source).commit(lambda: _Identification(run, source, window).rows())))


def rows_under_new_settings(run: Run, source: str) -> list[Registration]:
    """What a change of settings will make of the files that are captured already. It writes nothing."""
    mark, inputs = IDENTIFY.mark(run, source), _inputs(run, source)
    if not (mark and inputs) or mark.contract == inputs.contract:
        return []
    return _Identification(run, source, Window({}, inputs.cursors), writes=False).rows()


class _Identification:
    def __init__(self, run: Run, source: str, window: Window, *, writes: bool = True) -> None:
        self._run, self._source, self._tenant = run, source, run.settings.tenant_of(source)
        self._settings = run.settings.sources[source]
        cursor = Cursor({source: run.store.registry(source).head()}, window.until["decisions"], run.now)
        self._registry = Registry(run.store, self._settings.collection, cursor)
        self._rejected = rejections(run, self._settings.collection)
        # A decision or a retry can settle these with no new snapshot.
        unsettled = decided_since(self._registry, window.of("decisions")["after"]) | pl.col("hold").is_not_null()
        unsettled |= (pl.col("state") == "quarantined") | (pl.col("reason") == PURGED_TEXT)
        for column in ("version", "standby") if self._rejected else ():
            unsettled |= pl.col(column).str.contains_any(list(self._rejected))
        paths = self._registry.objects(unsettled).select("path").collect().to_series()
        snapshots = run.store.snapshots[self._tenant, source]
        due = (pl.col("seq") > window.of("snapshots")["after"]) | among("path", paths) | (pl.col("state") == "suspect")
        latest = snapshots.latest(until=window.until["snapshots"]).filter(due).sort("path")
        self._snapshots = {snapshot.path: snapshot for snapshot in snapshots.read(latest)}
        known = self._registry.read(among("path", set(self._snapshots)), pl.col("state") != "deleted")
        self._known = {row.path: row for row in known}
        mark = run.store.mark(self._tenant, IDENTIFY.name, source)
        self._seen_before = mark.cursors["snapshots"] if mark else 0
        self._fallback = Fallback(self._registry, self._rejected, bool(mark and is_in_future(mark.at, utc_now())))
        before = snapshots.latest(among("path", set(self._snapshots)), until=self._seen_before)
        self._before = {snapshot.path: snapshot for snapshot in snapshots.read(before)} if mark else {}
        self._profiles = Profiles(run.store.canonical[self._tenant])
        self._origins = Origins(run, source, writes=writes)
        self._purged = PurgedTexts(self._registry.decisions, run.store.canonical[self._tenant])
        self._rows: dict[str, Registration] = {}

    def rows(self) -> list[Registration]:
        observed = observe(self._run, self._source, list(self._snapshots.values()), self._known, self._rejected.keys())
        pairing = self._pair(observed)
        matched = {match.row.source_object_id for match in pairing.matches.values()}
        self._take_back_renames(pairing)
        observed_paths, missing = {seen.path for seen in observed}, []
        for row in (row for row in self._known.values() if row.source_object_id not in matched):
            snapshot = self._snapshots[row.path]
            if snapshot.reason == NOT_INCLUDED and row.at_source and self._nothing_is_included:
                missing.append(Loss(row, snapshot, "stopped matching `include`"))
            elif snapshot.state == "excluded":
                self._record(row, replace(row, state="excluded", reason=snapshot.reason, hold=None), snapshot)
            elif row.path in observed_paths:
                self._record(row, _tombstone(row, "another document has taken its path"), snapshot)
            elif snapshot.state == "absent" and (snapshot.reason or not row.at_source):
                self._record(row, _tombstone(row, snapshot.reason), snapshot)
            elif snapshot.state == "absent":
                missing.append(Loss(row, snapshot, VANISHED))
            elif snapshot.state == "suspect" and row.at_source:
                self._record(row, while_missing(self._fallback.usable(row), self._settings), snapshot)
        paired = [(pairing.matches[seen.path].row, seen) for seen in observed if seen.path in pairing.matches]
        losses = emptied(paired, self._registry, self._profiles)
        holds = holds_of([*missing, *losses], self._registry)
        for row, snapshot, _ in missing:
            hold = holds.get(row.source_object_id)
            if hold and not self._registry.approved(hold.finding):
                kept = while_missing(self._fallback.usable(row), self._settings)
                self._record(row, replace(kept, hold=hold), snapshot)
            elif snapshot.state == "excluded":
                self._record(row, replace(row, state="excluded", reason=snapshot.reason, hold=None), snapshot)
            else:
                self._record(row, replace(_tombstone(row, None), lost_at=None if hold else self._run.now), snapshot)
        self._register(observed, pairing, {row.path: holds.get(row.source_object_id) for row, _, _ in losses})
        return list(self._rows.values())

    def _register(self, observed: list[Observed], pairing: Pairing, losses: dict[str, Hold | None]) -> None:
        """`losses` has the earlier path of each file whose text is gone, with its hold if it has one."""
        named = [seen.description.business_id for seen in observed]
        named += [match.row.business_id for match in pairing.matches.values()]
        documents = Documents(self._run, self._source, self._registry, filter(None, named))
        files = []
        for seen in observed:
            old, evidence = pairing.matches.get(seen.path) or (self._new_object(seen), None)
            row = documents.assign(self._fallback.usable(old), seen.description.business_id, new=not old.seq)
            files.append((old, _no_wider_than(pairing.lookalikes.get(seen.path, []), row), seen, evidence))
        doubts = self._doubts_by_text([(row, seen) for _, row, seen, _ in files])
        gone = {path for path, snapshot in self._snapshots.items() if snapshot.state == "absent"}
        vanished = (row for path, row in self._before.items() if path in gone)
        excluded = ExcludedBefore(self._run, self._source, self._registry, vanished)
        neighbours = Neighbours(self._run, self._source, self._registry, self._rows, gone)
        for old, _, seen, _ in files:
            if self._seen_before and not (old.seq or seen.names_readers):
                doubts[seen.path] += excluded.doubts(seen.snapshot)
        # What has moved comes first, since it shows which folders were renamed.
        for old, row, seen, evidence in sorted(files, key=lambda file: not (file[0].seq or doubts[file[2].path])):
            found = doubts[seen.path]
            if self._seen_before and not (old.seq or found or seen.names_readers):
                found += neighbours.doubts(seen.path)
            own = map(self._origins.refreshed, own_doubts(self._run, row, seen, self._before.get(old.path)))
            found += [doubt for doubt in own if doubt not in found]
            row = self._next_row(row, seen, found, bool(old.seq) and old.path in losses, losses.get(old.path))
            joined = not old.version or old.document_id != row.document_id
            self._record(old, documents.with_parent(row) if joined else row, seen.snapshot, evidence)

    def _next_row(
        self, row: Registration, seen: Observed, doubts: list[Doubt], is_lost: bool, hold: Hold | None
    ) -> Registration:
        approved, snapshot = self._registry.approved, seen.snapshot
        if _has_new_text(row, seen) and seen.parse and seen.parse.text_digest in self._purged.digests:
            row = replace(row, path=seen.path, raw_digest=snapshot.raw_digest, hold=None)
            return replace(row, state="excluded", reason=PURGED_TEXT)
        if is_lost and hold and not approved(hold.finding):
            kept = register(self._run, row, seen._replace(parse=None), doubts, approved)
            kept = kept if kept.state == "hidden" else replace(kept, state="live", reason=None)
            return replace(kept, hold=hold)
        new = register(self._run, row, seen, doubts, approved)
        if snapshot.state == "excluded" and not seen.must_be_told:
            new = replace(row, state="excluded", reason=snapshot.reason, hold=None)
        return replace(new, lost_at=self._run.now) if is_lost and not hold and new.state != "quarantined" else new

    def _doubts_by_text(self, files: list[tuple[Registration, Observed]]) -> dict[str, list[Doubt]]:
        arrivals = [
            Arrival(row, seen, seen.parse.text_digest, seen.parse.parse_key)
            for row, seen in files
            if seen.parse and _has_new_text(row, seen) and not seen.description.problem
        ]
        doubts: dict[str, list[Doubt]] = defaultdict(list)
        together = files if arrivals and self._seen_before and len(files) > 1 else []
        scan = [
            register(
                self._run,
                row,
                seen,
                own_doubts(self._run, row, seen, self._before.get(row.path)),
                self._registry.approved,
            )
            for row, seen in together
        ]
        for path, doubt in (*self._origins.doubts(arrivals, scan), *self._purged.doubts(arrivals)):
            doubts[path].append(doubt)
        return doubts

    def _pair(self, observed: list[Observed]) -> Pairing:
        pairing = Pairing(self._profiles)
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
    def _nothing_is_included(self) -> bool:
        """As after a slip in the pattern."""
        snapshots = self._run.store.snapshots[self._tenant, self._source].latest()
        return snapshots.filter(state="present").select("path").head(1).collect().is_empty()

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
        self._rows[stamped.source_object_id] = stamped


def _tombstone(row: Registration, reason: str | None) -> Registration:
    return replace(row, state="deleted", reason=row.reason if row.reason == PURGED else reason, hold=None, turns=())


def _has_new_text(row: Registration, seen: Observed) -> bool:
    """Another parser's reading of the same bytes is none."""
    old, new = row.version, seen.parse
    if not new or new.text_digest == ids.NO_TEXT:
        return False
    return not (old and row.at_source) or (
        old.text_digest != new.text_digest and old.raw_digest != seen.snapshot.raw_digest
    )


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
