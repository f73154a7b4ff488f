"""The generations of one collection: declaring them, and reading what each one holds."""

import re
from collections.abc import Iterable, Mapping
from copy import replace
from datetime import datetime

import polars as pl

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.releases import GATES, Entry, EntryChange, Generation, Release, Verdict
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.table import among


def generation_name(number: int) -> str:
    return f"g{number:06}"


def generation_number(name: str | None) -> int:
    """Generations are compared by this, since `g1000000` sorts before `g999999`. None comes before all."""
    return int(name[1:]) if name else 0


class Generations:
    def __init__(self, store: Store, collection: str) -> None:
        self._store, self._collection = store, collection
        self._table, self._entries = store.generations[collection], store.entries[collection]

    def all(self) -> list[Generation]:
        return self._table.current()

    def get(self, name: str) -> Generation:
        """Takes `g000012`, `g12` or `12`."""
        number = re.fullmatch(r"g?(\d{1,18})", name.lower())
        found = self._table.current(pl.col("generation") == generation_name(int(number[1]))) if number else []
        if not found:
            raise UsageError(f"{self._collection} has no generation {name!r}. `kp generations` lists them.")
        return found[0]

    def newest(self, *where: pl.Expr) -> Generation | None:
        found = self._table.read(self._table.latest(*where).top_k(1, by="seq"))
        return found[0] if found else None

    def declare(self, draft: Generation, changes: list[EntryChange]) -> Generation:
        """Records a generation under the next number. An empty `judged_as` or `release` stands for that number."""
        difference = ids.digest(draft.parent, [(c.document_id, ids.record_digest(c)) for c in changes])
        self._entries.append([replace(change, difference=difference) for change in changes])

        def numbered() -> list[Generation]:
            name = generation_name(self._table.count() + 1)
            judged_as, release = draft.judged_as or name, draft.release or name
            return [replace(draft, generation=name, difference=difference, judged_as=judged_as, release=release)]

        return self._table.commit(numbered)[0]

    def changes(self, generation: Generation) -> list[EntryChange]:
        """What it adds, replaces and removes against its parent."""
        return self._entries.current(pl.col("difference") == generation.difference)

    def held(self, generation: Generation, *where: pl.Expr) -> pl.LazyFrame:
        """One row of `generation_entries` for each document in it. `where` may test the document and its source."""
        links = self._table.scan().select("generation", "parent", "difference", "whole").collect().rows()
        by_name = {name: link for name, *link in links}
        chain, parent, whole = [generation.difference], generation.parent, generation.whole
        while parent and not whole:
            parent, difference, whole = by_name[parent]
            chain.append(difference)
        ages = pl.LazyFrame({"difference": chain, "age": range(len(chain))})
        rows = self._entries.latest(*where).join(ages, on="difference")
        return rows.filter(pl.col("age") == pl.col("age").min().over("document_id"), pl.col("entry").is_not_null())

    def holdings(self, generation: Generation, document_ids: Iterable[str] | None = None) -> dict[str, EntryChange]:
        where = [] if document_ids is None else [among("document_id", set(document_ids))]
        return {row.document_id: row for row in from_frame(EntryChange, self.held(generation, *where).collect())}

    def entries(self, generation: Generation, document_ids: Iterable[str] | None = None) -> dict[str, Entry]:
        return {key: row.entry for key, row in self.holdings(generation, document_ids).items() if row.entry}

    def verdicts(self, generation: Generation) -> Mapping[str, Verdict]:
        """Its own verdicts, and for the other gates those of its content. ACL parity is never reused."""
        stored = self._store.verdicts[self._collection].current(
            among("generation", {generation.generation, generation.judged_as})
        )
        reused = {v.gate: v for v in stored if v.gate != "acl_parity"}
        counted = reused | {v.gate: v for v in stored if v.generation == generation.generation}
        return {gate: counted[gate] for gate in GATES if gate in counted}

    def releases(self) -> list[Release]:
        """The latest step of each attempt to publish, oldest first."""
        return self._store.releases[self._collection].current()

    def published(self) -> dict[str, datetime]:
        """Each generation that has served and since when, oldest first."""
        releases = self._store.releases[self._collection].scan().filter(step="published").sort("seq")
        return dict(releases.select("generation", "at").collect().rows())

    def last_published(self) -> Release | None:
        releases = self._store.releases[self._collection]
        found = releases.read(releases.scan().filter(step="published").top_k(1, by="seq"))
        return found[0] if found else None
