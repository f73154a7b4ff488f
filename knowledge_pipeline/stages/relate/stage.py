"""Relates documents whose texts repeat each other. It writes relations, and changes no document and no index."""

from collections.abc import Mapping, Set
from copy import replace
from datetime import timedelta

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.relations import EXACT, Match, Relation
from knowledge_pipeline.model.releases import Cursor
from knowledge_pipeline.stages.relate.documents import Documents
from knowledge_pipeline.stages.relate.policy import DETECTOR, among_copies, of_match
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import Partition, among
from knowledge_pipeline.workers.run import Run
from knowledge_pipeline.workers.spread import Cores
from knowledge_pipeline.workers.stage import Done, Inputs, Stage, Window

_SOURCE, _EMBEDDED = "source:", "embeddings"
type Matches = dict[frozenset[str], Match]


def _inputs(run: Run, collection: str) -> Inputs:
    sources, contracts = run.settings.sources_of(collection), run.contracts(collection)
    cursors = {"decisions": run.store.decisions[collection].head()}
    cursors |= {_SOURCE + source: run.store.registry(source).head() for source in sources}
    if contracts:
        cursors[_EMBEDDED] = run.store.embeddings[contracts.tenant, contracts.model.contract].head()
    authorities = {source: run.settings.sources[source].authority for source in sources}
    return Inputs(ids.digest(DETECTOR, authorities, contracts.embedded if contracts else None), cursors)


def _work(run: Run, collection: str, window: Window) -> Done:
    tenant, table = run.settings.collections[collection].tenant, run.store.relations[collection]
    registry = Registry(run.store, collection, _cursor(window.until, run))
    documents = Documents(run, tenant, registry)
    if earlier := _last_complete(run, collection, window, registry):
        touched = registry.touched_since(earlier.cursor)
        before, after = Documents(run, tenant, earlier).by_id(touched), documents.by_id(touched)
    else:
        before, after = {}, documents.by_id(None)
    changed = set(before.values()) ^ set(after.values())
    texts = {document.text for document in changed}
    embedded = window.since.get(_EMBEDDED) != window.until.get(_EMBEDDED)
    if earlier and not texts and not embedded:
        return Done(due_at=registry.next_turn())

    standing = _standing(table, texts if earlier else None)
    old = [Match(r.from_text, r.to_text, r.kind, r.evidence) for r in standing if earlier and r.kind not in EXACT]
    holders = documents.holders(texts.union(*(match.texts for match in old)))
    matches = {match.texts: match for match in old if match.texts <= holders.keys()}
    unknown = (texts & holders.keys()) - {document.text for document in before.values()}
    fresh = {text for text in unknown if all(document.id in after for document in holders[text])}
    bereft = {(text, match.kind) for match in old if match.texts not in matches for text in match.texts & set(holders)}
    if fresh or bereft or embedded:
        found, displaced = _reconciled(table, _search(run, collection, documents, fresh, bereft))
        standing += displaced
        gone = set(map(_texts, displaced))
        matches = {key: match for key, match in matches.items() if key not in gone} | found

    now, holders = utc_now(), documents.holders(texts.union(*matches))
    wanted = [relation for text in texts & holders.keys() for relation in among_copies(holders[text], now)]
    wanted += [of_match(match, holders[match.a], holders[match.b], now) for match in matches.values()]
    return Done(_record(table, standing, wanted), registry.next_turn())


def _cursor(cursors: Mapping[str, int], run: Run) -> Cursor:
    sources = {name.removeprefix(_SOURCE): seq for name, seq in cursors.items() if name.startswith(_SOURCE)}
    return Cursor(sources, cursors["decisions"], run.now)


def _last_complete(run: Run, collection: str, window: Window, registry: Registry) -> Registry | None:
    """The collection as the stored relations describe it, or None if they must all be worked out again."""
    mark, table = RELATE.mark(run, collection), run.store.relations[collection]
    if not (mark and window.since):
        return None
    newest = table.scan(after=max(table.head() - 1, 0)).select(pl.col("decided_at").max()).collect().item()
    if newest and newest > mark.at:
        return None  # a run died between its relations and its mark
    since = _cursor(window.since, run)
    if any(decision.seq > since.decisions and decision.kind == "purge" for decision in registry.decisions):
        return None  # it took away the rows that tell what the document was related to
    if mark.due_at and mark.due_at <= run.now:
        since = replace(since, at=mark.due_at - timedelta(microseconds=1))
    return Registry(run.store, collection, since)


def _search(run: Run, collection: str, documents: Documents, fresh: set[str], bereft: Set[tuple[str, str]]) -> Matches:
    """Matches for new texts, and for those whose match has gone: it may have stood in for others."""
    from knowledge_pipeline.stages.relate.overlap import Overlaps
    from knowledge_pipeline.stages.relate.translations import proposals

    found: Matches = {}
    if contracts := run.contracts(collection):
        asking = fresh | {text for text, kind in bereft if kind == "semantic"}
        found |= {match.texts: match for match in proposals(documents, contracts, asking)}
    if not (fresh or bereft):
        return found
    with Cores() as cores:
        overlaps = Overlaps(documents, cores.spread)
        shared = list(overlaps.of(fresh))
        alone = {text for text, kind in bereft if kind != "semantic"}.difference(*(match.texts for match in shared))
        return found | {match.texts: match for match in (*shared, *overlaps.of(alone))}


def _standing(table: Partition[Relation], texts: Set[str] | None) -> list[Relation]:
    rows = table.latest().filter(~pl.col("ended"))
    return table.read(rows if texts is None else rows.filter(among("from_text", {*texts}) | among("to_text", {*texts})))


def _reconciled(table: Partition[Relation], found: Matches) -> tuple[Matches, list[Relation]]:
    """A proposed translation gives way to shared words, and ends the earlier proposals for its two texts."""
    texts = {text for match in found.values() if match.kind == "semantic" for text in match.texts}
    standing = _standing(table, texts) if texts else []
    overlapping = {_texts(relation) for relation in standing if relation.kind != "semantic"}
    kept = {key: match for key, match in found.items() if match.kind != "semantic" or key not in overlapping}
    return kept, [relation for relation in standing if relation.kind == "semantic"]


def _texts(relation: Relation) -> frozenset[str]:
    return frozenset((relation.from_text, relation.to_text))


def _record(table: Partition[Relation], standing: list[Relation], wanted: list[Relation]) -> int:
    """Writes only what differs, so a relation that still holds keeps the time at which it was decided."""
    now = utc_now()
    rows = {(r.from_id, r.to_id): replace(r, ended=True, decided_at=now) for r in standing}
    rows |= {(r.from_id, r.to_id): r for r in wanted}
    for stored in table.current(among("from_id", {r.from_id for r in wanted})) if wanted else ():
        key = stored.from_id, stored.to_id
        if key in rows and replace(rows[key], seq=stored.seq, decided_at=stored.decided_at) == stored:
            del rows[key]
    return table.append([rows[key] for key in sorted(rows)])


RELATE = Stage("relate", _inputs, _work, by_collection=True)
