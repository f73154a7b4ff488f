"""Which versions have been released. Searches of the past and citations reach no others."""

from collections.abc import Iterable, Sequence
from copy import replace

import polars as pl

from knowledge_pipeline.model.access import OPEN
from knowledge_pipeline.model.force import has_started
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Cursor, Entry
from knowledge_pipeline.store.catalog import Store
from knowledge_pipeline.store.generations import generation_number
from knowledge_pipeline.store.table import among

SOURCE_CURSOR = "source:"  # begins the name of each source's cursor in the mark of a build


class Released:
    """A version is released if a generation has served it. So is one that no generation ever held, such as an earlier
    edition that came with a later one, once a release has gone past it.
    """

    def __init__(self, store: Store, collection: str, *where: pl.Expr, with_withdrawn: bool = True) -> None:
        """`where` may test the document. Without `with_withdrawn`, what a rollback has withdrawn does not count."""
        table = store.generations[collection]
        # An intent counts, or a hit could not be cited in the moment between the swap and its record.
        swaps = store.releases[collection].latest().filter(pl.col("step") != "lost").select("generation")
        served = table.scan().join(swaps, on="generation", how="semi").sort("seq")
        self.cursor: Cursor | None = None
        self._served: set[str] = set()
        self._built: set[str] = set()
        self._rolled_back = False
        if not (last := table.read(served.tail(1))):
            return
        self.cursor = last[0].manifest.content
        mark = store.mark(last[0].manifest.contracts.tenant, "index", collection)
        if mark and not mark.generation:  # the build found nothing to change
            heads = {name: mark.cursors.get(SOURCE_CURSOR + name, 0) for name in store.settings.sources_of(collection)}
            heads = {name: max(head, self.cursor.sources.get(name, 0)) for name, head in heads.items()}
            self.cursor = Cursor(heads, self.cursor.decisions, self.cursor.at)
        contents = served.select("judged_as").unique().collect().to_series()
        newest = generation_number(last[0].judged_as)
        self._rolled_back = any(generation_number(name) > newest for name in contents)
        kept = [name for name in contents if with_withdrawn or generation_number(name) <= newest]
        differences = table.scan().filter(among("generation", kept)).select("difference").collect().to_series()
        representation = pl.col("entry").str.extract(r'"representation_id":"(\w+)"')
        entries = store.entries[collection].scan().filter(pl.col("entry").is_not_null(), *where)
        found = entries.group_by(id=representation).agg(served=among("difference", differences).any()).collect()
        self._built, self._served = set(found["id"]), set(found.filter("served")["id"])

    def representations(self, rows: Sequence[Registration]) -> set[str]:
        """`rows` are one source object's, oldest first."""
        found = {version.representation_id for row in rows for version in row.versions} & self._served
        if self.cursor and (passed := self._passed(rows)):
            started = (version for version in passed[-1].versions if has_started(version, self.cursor.at))
            found |= {version.representation_id for version in started} - self._built
        return found

    def within_release(self, entries: Iterable[Entry], rows: Sequence[Registration]) -> list[Entry]:
        """Those of one source object's entries that are released. Wider access waits for a release too."""
        released, passed = self.representations(rows), self._passed(rows)
        limit = passed[-1].access if passed and not self._rolled_back else OPEN  # a rollback has today's access
        return [
            replace(entry, access=entry.access.narrowed_to(limit))
            for entry in entries
            if entry.version.representation_id in released
        ]

    def rows(self, rows: Sequence[Registration]) -> list[Registration]:
        """One source object's history, without the times at which it held a version that is not released."""
        released, passed = self.representations(rows), self._passed(rows)
        last = passed[-1].version if passed else None
        # What is said later of the last version counts, such as that it has expired.
        later = (row for row in rows[len(passed) :] if last and row.version and row.version.parse_key == last.parse_key)
        return [
            row
            for row in (*passed, *later)
            if row.state == "deleted" or (row.version and row.version.representation_id in released)
        ]

    def _passed(self, rows: Sequence[Registration]) -> list[Registration]:
        return [row for row in rows if self.cursor and row.seq <= self.cursor.sources.get(row.source, 0)]
