"""The guard on deletions. It counts every way in which a file loses the text that it served, over several days."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.records import Hold, Registration, Snapshot
from knowledge_pipeline.model.words import count
from knowledge_pipeline.sources.exclusions import is_unusable
from knowledge_pipeline.stages.identify.edited import RELATED, Profiles
from knowledge_pipeline.stages.identify.likeness import Profile, overlap
from knowledge_pipeline.stages.identify.observed import Observed
from knowledge_pipeline.store.registry import AT_SOURCE, TEXT, Registry
from knowledge_pipeline.store.table import among

BULK_SHARE, BULK_COUNT, WINDOW = 0.15, 10, timedelta(days=7)
VANISHED = "vanished"
_NOTICE = 2000  # characters; an error page has fewer
_CUT_TO, _CUT_FROM = 0.1, 500  # a share of its characters, and how many it had
_TROUBLE = re.compile(
    r" (?:error|expired|denied|forbidden|unauthori[sz]ed|unavailable|login|sign|found) |만료|오류|로그인"
)


class Loss(NamedTuple):
    row: Registration  # as it was
    snapshot: Snapshot
    how: str


def emptied(changed: Sequence[tuple[Registration, Observed]], registry: Registry, profiles: Profiles) -> list[Loss]:
    """Of the files that are still there, those whose text is gone."""
    losses, replaced = [], []
    for row, seen in changed:
        old, new = row.version, seen.parse
        if not old or not row.at_source or old.text_digest == ids.NO_TEXT:
            continue
        if seen.snapshot.state == "excluded" and is_unusable(seen.snapshot.reason):
            losses.append(Loss(row, seen.snapshot, "became a link, or too large to read"))
        elif not new or new.text_digest == old.text_digest or seen.snapshot.raw_digest == old.raw_digest:
            continue
        elif new.text_digest == ids.NO_TEXT or (
            old.characters >= _CUT_FROM and new.characters < _CUT_TO * old.characters
        ):
            losses.append(Loss(row, seen.snapshot, "became empty, or nearly"))
        else:
            replaced.append((row, seen))
    same = _same_page(replaced, registry, profiles)
    return losses + [Loss(row, seen.snapshot, "became the same page") for row, seen in replaced if seen.path in same]


def _same_page(replaced: list[tuple[Registration, Observed]], registry: Registry, profiles: Profiles) -> set[str]:
    """An error page may differ from file to file in a time, a request's number or the file's name."""
    texts = [(row.version, seen.parse, seen.path) for row, seen in replaced if row.version and seen.parse]
    olds: dict[str, set[str]] = defaultdict(set)
    for old, new, _ in texts:
        olds[new.text_digest].add(old.text_digest)
    short = [(old, new, path) for old, new, path in texts if new.characters < _NOTICE]
    if short:  # the same page may have come in an earlier scan
        changed = among("source_object_id", {row.source_object_id for row, _ in replaced})
        earlier = registry.objects(AT_SOURCE, ~changed, pl.col("version").str.contains('"parent_version_id"'))
        for digest in earlier.select(text=TEXT).filter(among("text", set(olds))).collect().to_series():
            olds[digest].add("")
    found = {path for _, new, path in texts if len(olds[new.text_digest]) > 1}
    # An edit mostly keeps its title, so few texts are read.
    retitled = [
        (old, new, path)
        for old, new, path in texts
        if new.characters < _NOTICE or old.metadata.title != (new.title or new.first_heading)
    ]
    pages: dict[frozenset[str], dict[str, frozenset[str]]] = defaultdict(dict)  # by its words, each path's earlier ones
    if len(retitled) > 1:
        profiles.load(key for old, new, _ in retitled for key in (old.parse_key, new.parse_key))
        for old, new, path in retitled:
            before, after = profiles[old.parse_key], profiles[new.parse_key]
            if before and after and overlap(before.pairs, after.pairs)[0] < RELATED:
                pages[_plain_words(after, path)][path] = _plain_words(before, path)
    for words, paths in pages.items():
        # Files that were of one pattern before may well be so again.
        if len(paths) > 1 and (len(set(paths.values())) > 2 or _TROUBLE.search(f" {' '.join(words)} ")):
            found.update(paths)
    return found


def _plain_words(profile: Profile, path: str) -> frozenset[str]:
    named = set(re.findall(r"[^\W_]+", path.casefold()))
    return frozenset(word for word in profile.vocabulary.split() if word.isalpha() and word not in named)


def holds_of(losses: Sequence[Loss], registry: Registry) -> dict[str, Hold]:
    """By source object, the hold of each loss that waits for a person, or that one has approved."""
    holds = {row.source_object_id: row.hold for row, _, _ in losses if row.hold and row.hold.kind == "deletion"}
    new = [loss for loss in losses if loss.row.source_object_id not in holds]
    if new and (reason := _why_too_many(new, set(holds), registry)):
        for row, snapshot, _ in new:
            finding = "deletion:" + ids.digest(row.source_object_id, snapshot.seq)
            holds[row.source_object_id] = Hold("deletion", finding, reason)
    return holds


def _why_too_many(new: list[Loss], held: set[str], registry: Registry) -> str | None:
    """An approval starts the count afresh, and documents that have come since the first loss make up for some."""
    approvals = (d.decided_at for d in registry.decisions if d.subject.startswith("deletion:"))
    start = max([registry.cursor.at - WINDOW, *(at for at in approvals if at <= registry.cursor.at)])
    recent = pl.col("lost_at") >= start
    present = AT_SOURCE & ~among("source_object_id", held)
    serving = present & (TEXT != ids.NO_TEXT) & ~recent.fill_null(False)
    gone = among("source_object_id", {loss.row.source_object_id for loss in new})
    counts = registry.objects().select(
        total=present.sum(),
        spared=(serving & ~gone).sum(),
        lost=(serving & gone).sum(),
        earlier=(recent & ~gone).sum(),
        since=pl.col("lost_at").filter(recent).min(),
    )
    total, spared, lost, earlier, since = counts.collect().row(0)
    how = " or ".join(sorted({loss.how for loss in new}))
    everything = len(new) == total or (lost and not spared)
    if _is_bulk(len(new), total) or (everything and (new[0].snapshot.state != "present" or len(new) + earlier > 1)):
        return f"{len(new):,} of the source's {count(total, 'document')} {how} in one scan"
    if earlier:
        firsts = registry.history().group_by("source_object_id").agg(first=pl.min("recorded_at"))
        size = pl.col("version").str.extract(r'"characters":(\d+)').cast(pl.Int64).fill_null(0)
        came, rows = pl.col("first") >= since, registry.objects(AT_SOURCE | recent).join(firsts, on="source_object_id")
        figures = rows.select(
            before=(~came).sum(), came=came.sum(), new=size.filter(came).sum(), usual=size.filter(~came).mean()
        )
        before, added, characters, usual = figures.collect().row(0)
        added = min(added, round(characters / max(usual or 1, 1)))  # a few short notes make up for no manual
        if _is_bulk(len(new) + earlier - added, before):
            over_time = f"{earlier:,} of {before:,} were lost within {WINDOW.days} days"
            return f"{count(len(new), 'document')} {how}, after {over_time}"
    return None


def _is_bulk(lost: int, total: int) -> bool:
    return lost > BULK_COUNT and lost > BULK_SHARE * total
