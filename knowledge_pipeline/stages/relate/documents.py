"""The documents of a collection as duplicate detection sees them: one text each, under certain terms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import polars as pl

from knowledge_pipeline.model.force import UnclearOrder, has_ended, has_started, in_force
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.relations import TermsDifference
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.store.content import by_size
from knowledge_pipeline.store.registry import Registry
from knowledge_pipeline.store.table import among
from knowledge_pipeline.workers.run import Run

_READABLE = ("live", "quarantined")
_IN_MEMORY_BYTES = 64 << 20
type Terms = tuple[tuple[TermsDifference, object], ...]


class Document(NamedTuple):
    """All that a relation depends on, which the path is not. The one that sorts first counts as the original."""

    precedence: tuple[bool, int, datetime, datetime]
    id: str
    text: str
    raw_digest: str
    terms: Terms


class Documents:
    """Drafts and expired documents take part. Deleted, excluded, hidden, revoked and empty ones do not."""

    def __init__(self, run: Run, tenant: str, registry: Registry) -> None:
        self.run, self.tenant, self._registry = run, tenant, registry
        self._holders: dict[str, list[Document]] = {}
        self._entries: dict[str, Entry] = {}

    def by_id(self, ids: Iterable[str] | None) -> dict[str, Document]:
        entries = filter(None, map(self._entry, self._registry.documents(ids).values()))
        return {entry.document_id: self._document(entry) for entry in entries if entry.version.characters}

    def holders(self, texts: Iterable[str]) -> dict[str, list[Document]]:
        """The documents of each of these texts that has any, the original first."""
        texts = set(texts)
        if unknown := texts - self._holders.keys():
            found = defaultdict(list)
            for document in self.by_id(self.listing.filter(among("text_digest", unknown))["document_id"]).values():
                found[document.text].append(document)
            self._holders |= {text: sorted(found[text]) for text in unknown}
        return {text: self._holders[text] for text in sorted(texts) if self._holders[text]}

    def entries(self, texts: Iterable[str]) -> list[Entry]:
        """One for each text, by which its parse, chunks and vectors are found."""
        return [self._entries[holders[0].id] for holders in self.holders(texts).values()]

    def read(self, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each digest with its text."""
        canonical = self.run.store.canonical[self.tenant]
        for group in by_size(self.entries(texts)):
            for row in canonical.read(canonical.having({entry.version.parse_key for entry in group})):
                yield row.text_digest, row.text

    @contextmanager
    def at_hand(self, texts: Iterable[str]) -> Iterator[Callable[[str], str]]:
        """Gives these texts in any order, which the table would do only by reading all of itself each time.

        Many wait in a file that has no name. One that no document has is empty.
        """
        places: dict[str, tuple[int, int]] = {}
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            for digest, text in self.read(texts):
                places[digest] = file.tell(), file.write(text.encode())

            def text_of(digest: str) -> str:
                start, size = places.get(digest, (0, 0))
                file.seek(start)
                return file.read(size).decode()

            yield text_of

    @cached_property
    def listing(self) -> pl.DataFrame:
        """Every text that a document may have, with its language. It builds no records, so it is cheap."""
        rows = self._registry.objects(pl.col("state").is_in(_READABLE)).select("document_id", "version", "standby")
        # Both stand before the users' own fields, so the first match is right. Decoding would take thrice as long.
        fields = {name: pl.col("value").str.extract(f'"{name}":"([^"]*)"') for name in ("text_digest", "language")}
        return rows.unpivot(index="document_id").drop_nulls().select("document_id", **fields).collect()

    def _entry(self, rows: list[Registration]) -> Entry | None:
        with suppress(UnclearOrder):
            if entry := in_force(rows, self._registry.revocations, self._registry.cursor.at):
                return entry
        entries = [Entry.of(row, row.version) for row in rows if row.version and row.state in _READABLE]
        newest = max(entries, key=lambda entry: (entry.version.recorded_at, entry.source_object_id), default=None)
        return self._registry.revocations.apply(newest) if newest else None

    def _document(self, entry: Entry) -> Document:
        self._entries[entry.document_id] = entry
        version, metadata = entry.version, entry.version.metadata
        terms: Terms = (
            ("access", entry.access),
            ("validity", (metadata.status, metadata.valid_from, metadata.valid_to)),
            ("owner", metadata.owner),
            ("class", metadata.business_class),
        )
        now, authority = self._registry.cursor.at, self.run.settings.sources[entry.source].authority
        dormant = has_ended(version, now) or not has_started(version, now)
        precedence = dormant, -authority, version.recorded_at, version.modified_at
        return Document(precedence, entry.document_id, version.text_digest, version.raw_digest, terms)
