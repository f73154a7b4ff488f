"""The doubts that a file raises by its text, which may be that of a restricted, revoked or unreleased document.

Every version in every source of the tenant counts, except within a first import. A passage that the file's readers
can already find elsewhere, such as a template's, is no secret.
"""

from collections.abc import Iterator, Sequence
from copy import replace
from functools import cache, cached_property
from itertools import batched, islice
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.access import CLOSED, OPEN, Access
from knowledge_pipeline.model.force import has_ended, has_started
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.records import Doubt, Registration, Version
from knowledge_pipeline.model.relations import Signature
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.revocations import Revocations, Subject
from knowledge_pipeline.similarity.lookup import Signatures
from knowledge_pipeline.similarity.shingles import METHOD, Hashes, Text, sign
from knowledge_pipeline.stages.identify.likeness import are_numbered_apart, profile_of
from knowledge_pipeline.stages.identify.observed import Observed
from knowledge_pipeline.store.frames import from_frame, schema_of, to_frame
from knowledge_pipeline.store.generations import Generations
from knowledge_pipeline.store.registry import TEXT, Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_ALIKE, _WHOLE = 0.7, 0.98  # shares of one text's shingles that are in the other
_PASSAGE, _SHORT = 20, 200  # shingles
_THIS_SCAN = 2**62  # a `seq` after all that is stored
_NEIGHBOURS, _COMPARED, _AT_ONCE, _WORTH_STORING = 40, 4, 256, 64


class Arrival(NamedTuple):
    """A file with a text that it did not have before."""

    row: Registration
    seen: Observed
    text_digest: str
    parse_key: str


class _Holder(NamedTuple):
    row: Registration  # today's
    version: Version
    readers: Access
    in_force: bool
    ended: bool
    fresh: bool  # it has come with this scan


class Origins:
    def __init__(self, run: Run, source: str, *, writes: bool) -> None:
        self._run, self._source, self._tenant, self._writes = run, source, run.settings.tenant_of(source), writes
        self._scan: list[Registration] = []
        self._revocations = cache(self._revocations_of)

    def refreshed(self, doubt: Doubt) -> Doubt:
        """A held copy follows its origin: it closes further with it, and opens once that is opened."""
        if doubt.approved or not doubt.origin_id:
            return doubt
        holder = self._held_origins.get((doubt.origin_id, doubt.origin_text))
        if not holder:
            return doubt
        return replace(doubt, limit=holder.readers if doubt.cause == "copy" else OPEN if holder.in_force else CLOSED)

    def doubts(self, arrivals: Sequence[Arrival], scan: Sequence[Registration]) -> Iterator[tuple[str, Doubt]]:
        """Each with the path that it is about. `scan` has the rows that this scan gives if nothing is a copy."""
        self._scan = [replace(row, seq=_THIS_SCAN) for row in scan]
        if not arrivals or not self._any_narrower({arrival.seen.description.access for arrival in arrivals}):
            return
        for some in batched(arrivals, _AT_ONCE, strict=False):
            parses = self._parses({arrival.parse_key for arrival in some})
            texts = {parse.text_digest: Text(parse.text) for parse in parses.values()}
            asking = Signatures(to_frame(Signature, [_asking(*named) for named in texts.items()]), _NEIGHBOURS)
            near = {
                digest: [digest, *(other.digest for other in islice(found, _NEIGHBOURS))]
                for digest, found in self._signatures.neighbours(texts, asking)
            }
            holders = self._holders(TEXT.is_in([digest for own in near.values() for digest in own]))
            sides = [self._sides(a, [h for d in near.get(a.text_digest, ()) for h in holders.get(d, ())]) for a in some]
            parses |= self._parses({h.version.parse_key for closed, open_ in sides if closed for h in closed + open_})
            for arrival, (closed, open_) in zip(some, sides, strict=True):
                for holder, whole in _copied(parses[arrival.parse_key], closed, open_, parses) if closed else ():
                    yield from ((arrival.seen.path, doubt) for doubt in self._against(arrival, holder, whole))

    def _sides(self, arrival: Arrival, holders: list[_Holder]) -> tuple[list[_Holder], list[_Holder]]:
        """The nearest texts that some of its readers may not read, and the nearest that all of them may."""
        document, readers, closed, open_ = arrival.row.document_id, self._readers(arrival), [], []
        for holder in holders:
            row = holder.row
            if row.document_id != document and any(self._against(arrival, holder, whole=True)):
                closed.append(holder)
            elif readers.is_within(holder.readers) and not holder.fresh:
                serves = row.at_source and row.state != "hidden" and holder.version in row.versions and holder.in_force
                open_ += [holder] if serves or row.document_id == document else []
        open_.sort(key=lambda holder: holder.row.document_id != document)
        return closed[:_COMPARED], open_[: 2 * _COMPARED]

    def _readers(self, arrival: Arrival) -> Access:
        row, seen = arrival.row, arrival.seen
        content = seen.snapshot.raw_digest, arrival.text_digest
        subject = Subject(row.document_id, row.source_object_id, row.source, seen.path, *content)
        return self._revocations(row.source).readers(seen.description.access, subject)

    def _against(self, arrival: Arrival, holder: _Holder, whole: bool) -> Iterator[Doubt]:
        """What would be opened if the file is a copy of this. Whatever its own sidecar says is as someone meant it."""
        row, readers = holder.row, self._readers(arrival)
        name = row.path if row.source == self._source else f"{row.source}:{row.path}"
        state = "more restricted" if holder.readers.allow else "revoked or hidden"
        doubt = Doubt(
            cause="copy",
            reason=f"it got text from {name}, which is {state}",
            limit=holder.readers,
            origin=(row.source, row.path),
            origin_id=row.source_object_id,
            origin_text=holder.version.text_digest,
        )
        # Of two that come together, neither is the origin, unless one is plainly the more closed.
        is_origin = not holder.fresh or holder.readers.is_within(readers)
        if is_origin and not (arrival.seen.names_readers or readers.is_within(holder.readers)):
            yield doubt
        # A new edition is much like the one that has expired, so only the whole text counts.
        if (whole or not holder.ended) and readers.allow and not (holder.in_force or arrival.seen.names_validity):
            reason = f"it got text from {name}, which is not in force"
            yield replace(doubt, cause="not_in_force", reason=reason, limit=CLOSED)

    def _any_narrower(self, wanted: set[Access]) -> bool:
        """In a tenant with no restrictions, this is all the work that is done."""
        dated = pl.col("version").str.contains('"(?:status|valid_from|valid_to)":').any()
        if (found := self._history.select(pl.col("access").unique(), dated=dated).collect()).is_empty():
            return False
        known = [msgspec.json.decode(text, type=Access) for text in found["access"]]
        narrower = any(not access.is_within(other) for access in wanted for other in known)
        return narrower or found["dated"][0] or any(map(self._revocations, self._run.settings.sources))

    @cached_property
    def _history(self) -> pl.LazyFrame:
        store = self._run.store
        parts = [part.scan() for part in store.registries(self._tenant) if self._counts(part.values["source"])]
        parts.append(to_frame(Registration, self._scan).lazy())
        rows = pl.concat(part.select(schema_of(Registration).names()) for part in parts)
        return rows.with_columns(version=pl.coalesce("withheld", "version")).filter(pl.col("version").is_not_null())

    def _counts(self, other: str) -> bool:
        """Not a second reading of the same place, nor a source whose first import goes on beside this one's."""
        store, sources = self._run.store, self._run.settings.sources
        if other == self._source or other not in sources:
            return True
        if sources[other].uri == sources[self._source].uri and sources[other].include == sources[self._source].include:
            return False
        first = not store.mark(self._tenant, "identify", self._source)
        return not first or bool(Generations(store, sources[other].collection).last_published())

    @cached_property
    def _signatures(self) -> Signatures:
        key = pl.col("version").str.extract(r'"parse_key":"(\w+)"')
        known = self._history.select(text_digest=TEXT, parse_key=key).unique("text_digest").collect()
        table = self._run.store.signatures[self._tenant]
        stored = table.scan().filter(method=METHOD).select("text_digest", "keys", "sketch").collect()
        missing = known.filter(pl.col("text_digest") != ids.NO_TEXT).join(stored, on="text_digest", how="anti")
        groups = batched(missing["parse_key"], _AT_ONCE, strict=False)
        new = [sign((p.text_digest, p.text)) for keys in groups for p in self._parses(set(keys)).values()]
        if self._writes and len(new) >= _WORTH_STORING:
            table.append(new)
        return Signatures(pl.concat([stored, to_frame(Signature, new).select(stored.columns)]), _NEIGHBOURS)

    @cached_property
    def _held_origins(self) -> dict[tuple[str | None, str | None], _Holder]:
        held = self._run.store.registry(self._source).latest().select(pl.col("doubts").drop_nulls()).collect()
        origins = held.to_series().str.extract_all(r"obj_\w+").explode().drop_nulls()
        found = self._holders(among("source_object_id", origins))
        return {(h.row.source_object_id, text): h for text, holders in found.items() for h in holders}

    def _holders(self, which: pl.Expr) -> dict[str, list[_Holder]]:
        """By text, each source object that has or had it, with those who may read it there today."""
        objects = self._history.filter(which).select("source_object_id").collect().to_series()
        rows = self._history.filter(among("source_object_id", objects)).sort("seq").collect()
        histories: dict[str, list[Registration]] = {}
        for row in from_frame(Registration, rows):
            histories.setdefault(row.source_object_id, []).append(row)
        found: dict[str, list[_Holder]] = {}
        for history in histories.values():
            today, now = history[-1], self._run.now
            stored = {version.text_digest for row in history if row.seq != _THIS_SCAN for version in row.versions}
            for text, version in {v.text_digest: v for row in history for v in row.versions}.items():
                entry = Entry.of(today, version)
                readers = self._revocations(today.source).readers(entry.access, Subject.of(entry))
                ended = version in today.versions and has_ended(version, now)
                in_force = has_started(version, now) and not ended
                holder = _Holder(
                    today, version, CLOSED if today.state == "hidden" else readers, in_force, ended, text not in stored
                )
                found.setdefault(text, []).append(holder)
        return found

    def _revocations_of(self, source: str) -> Revocations:
        sources = self._run.settings.sources
        collection = sources.get(source, sources[self._source]).collection
        return Registry.newest(self._run.store, collection, self._run.now).revocations

    def _parses(self, keys: set[str]) -> dict[str, CanonicalDocument]:
        table = self._run.store.canonical[self._tenant]
        return {parse.parse_key: parse for parse in table.read(table.having(keys))} if keys else {}


def _asking(digest: str, text: Text) -> Signature:
    """A very short origin has a single key, which a longer copy holds only among all its shingles."""
    signature = sign((digest, text.text))
    more = text.distinct.astype("<u4").tobytes() if len(text.distinct) <= _SHORT else b""
    return replace(signature, keys=signature.keys + more)


def _copied(
    new: CanonicalDocument, closed: list[_Holder], open_: list[_Holder], parses: dict[str, CanonicalDocument]
) -> Iterator[tuple[_Holder, bool]]:
    """Those that it is a copy of, and whether it has all of their text."""

    def shingles(holder: _Holder) -> Hashes:
        return Text(parses[holder.version.parse_key].text).distinct

    own = Text(new.text).distinct
    public = np.concatenate([own[:0], *(shingles(h) for h in open_ if h.version.parse_key in parses)])
    for holder in (holder for holder in closed if holder.version.parse_key in parses):
        origin = shingles(holder)
        common = np.intersect1d(own, origin, assume_unique=True)
        secret, of_origin, of_own = (len(np.setdiff1d(part, public)) for part in (common, origin, own))
        large_enough = len(origin) >= min(_PASSAGE, len(own) / 4)
        holds_it = large_enough and len(common) >= _ALIKE * len(origin) and 2 * secret >= of_origin
        is_excerpt = len(own) >= _PASSAGE and len(common) >= _ALIKE * len(own) and 2 * secret >= of_own
        if secret and (holds_it or (is_excerpt and not holder.fresh)):
            both = map(profile_of, (parses[holder.version.parse_key], new))
            if len(common) >= _WHOLE * min(len(own), len(origin)) or not are_numbered_apart(*both):
                yield holder, len(common) >= _WHOLE * len(origin)
