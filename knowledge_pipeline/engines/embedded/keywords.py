"""BM25 over tantivy."""

import os
import shutil
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path

import tantivy
from tantivy import FieldType, Occur, Query

from knowledge_pipeline.engines.terms import query_terms
from knowledge_pipeline.model.rows import TERM_FIELDS, TIME_FIELDS, Filter, Period, Row, Terms

REVISION = 3  # raise it when the schema changes
_ANALYZER = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace()).build()
_FEW_TERMS = 16
_TO_LUCENE = 1 / 2.2  # tantivy multiplies BM25 by k1 + 1, and Lucene does not


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("row", fast=True)
    builder.add_integer_field("ordinal", indexed=True)
    builder.add_text_field("words", tokenizer_name="words", index_option="freq")
    for name in TERM_FIELDS:
        builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
    for name in TIME_FIELDS:
        builder.add_integer_field(name, fast=True)
    return builder.build()


_SCHEMA = _schema()


def _microseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000)


def _any_of(field: str, values: Collection[str | int]) -> Query:
    """A term set reads every row that it matches, as `everyone` does all. Single terms skip to where they are asked."""
    if not 0 < len(values) <= _FEW_TERMS:
        return Query.term_set_query(_SCHEMA, field, list(values))
    return Query.boolean_query([(Occur.Should, Query.term_query(_SCHEMA, field, value, "basic")) for value in values])


def _clause(clause: Terms | Period) -> Query:
    if isinstance(clause, Terms):
        return _any_of(clause.field, clause.values)
    start = _microseconds(clause.start) if clause.start else -(2**63)
    end = _microseconds(clause.end) if clause.end else 2**63 - 1
    return Query.range_query(_SCHEMA, clause.field, FieldType.Integer, start, end, include_upper=False)


def _filtered(query: Query, filter: Filter) -> Query:
    must = [(Occur.Must, Query.const_score_query(_clause(clause), 0)) for clause in filter.must]
    must_not = [(Occur.MustNot, _clause(clause)) for clause in filter.must_not]
    return Query.boolean_query([(Occur.Must, query), *must, *must_not]) if must or must_not else query


def _open(folder: Path) -> tantivy.Index:
    index = tantivy.Index(_SCHEMA, str(folder))
    index.register_tokenizer("words", _ANALYZER)
    index.config_reader("manual")
    return index


class KeywordWriter:
    def __init__(self, folder: Path, base: Path | None) -> None:
        folder.mkdir()
        for file in base.iterdir() if base else ():
            if file.suffix == ".json":  # tantivy rewrites these two; its segment files never change
                shutil.copy(file, folder)
            elif file.suffix != ".lock":
                os.link(file, folder / file.name)
        self._writer = _open(folder).writer(heap_size=64_000_000, num_threads=1)

    def remove(self, document_ids: Collection[str]) -> None:
        for document_id in document_ids:
            self._writer.delete_documents_by_term("document_id", document_id)

    def add(self, first: int, rows: Iterable[Row], terms: Iterable[str]) -> None:
        for number, (row, words) in enumerate(zip(rows, terms, strict=True), first):
            document = tantivy.Document()
            document.add_integer("row", number)
            document.add_integer("ordinal", row.ordinal)
            document.add_text("words", words)
            for name in TERM_FIELDS:
                value = getattr(row, name)
                for term in (value,) if isinstance(value, str) else value or ():
                    document.add_text(name, term)
            for name in TIME_FIELDS:
                if moment := getattr(row, name):
                    document.add_integer(name, _microseconds(moment))
            self._writer.add_document(document)

    def seal(self) -> None:
        self._writer.commit()
        self._writer.wait_merging_threads()


class KeywordIndex:
    """Answers with row numbers; the rows themselves are in the segments."""

    def __init__(self, folder: Path) -> None:
        if not tantivy.Index.exists(str(folder)):
            raise FileNotFoundError(folder)
        self._searcher = _open(folder).searcher()

    def count(self) -> int:
        return self._searcher.num_docs

    def rows_of(self, document_ids: Collection[str] | None) -> list[int]:
        query = Query.all_query() if document_ids is None else _clause(Terms("document_id", frozenset(document_ids)))
        found: int = self._searcher.search(query, 1).count  # type: ignore[attr-defined]
        return [number for number, _ in self._top(query, found)]

    def search(self, text: str, filter: Filter, k: int) -> list[tuple[int, float]]:
        words = [
            (Occur.Should, Query.boost_query(Query.term_query(_SCHEMA, "words", term, "freq"), weight * _TO_LUCENE))
            for term, weight in query_terms(text).items()
        ]
        return self._top(_filtered(Query.boolean_query(words), filter), k) if words else []

    def lookup(self, filter: Filter, ordinals: Collection[int], limit: int) -> list[int]:
        return [number for number, _ in self._top(_filtered(_any_of("ordinal", ordinals), filter), limit)]

    def _top(self, query: Query, k: int) -> list[tuple[int, float]]:
        hits = self._searcher.search(query, k, count=False).hits if k else []
        numbers = self._searcher.fast_field_values("row", [address for _, address in hits])
        return [(int(number or 0), score) for number, (score, _) in zip(numbers, hits, strict=True)]
