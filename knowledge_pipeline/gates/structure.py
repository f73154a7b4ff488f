"""Chunks are well formed: a Great Expectations suite over one row a chunk, and a watch on parser changes."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from knowledge_pipeline.gates.expectations import Columns, Expectation, validate
from knowledge_pipeline.gates.inspection import Inspection, Judgement
from knowledge_pipeline.gates.reading import doubts_about, ocr_confidence, page_coverage, reading_order
from knowledge_pipeline.model.canonical import Element, span_text
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.parses import CanonicalDocument
from knowledge_pipeline.model.records import Chunk
from knowledge_pipeline.model.releases import Entry, Offender
from knowledge_pipeline.model.text import MAX_GARBLED_SHARE, decode, garbled_share
from knowledge_pipeline.model.words import count
from knowledge_pipeline.store.content import by_size
from knowledge_pipeline.workers.rejections import garbled_finding

_MIN_TEXT_KEPT = 0.8
_GARBLED = "has garbled text"


def structure(seen: Inspection) -> Judgement:
    entries = [entry for entry in _to_check(seen).values() if entry]
    suite = _built_in(seen.generation.manifest.contracts.max_tokens) + _users_own(seen)
    misread = seen.misread("vector")
    faults, checked = [*misread, *_lost_text(seen, entries)], 0
    doubts: list[Offender] = []
    accepted: list[Offender] = []
    for group in by_size(entries):
        canonical = seen.content.canonical(group)
        doubts += (Offender(e.path, doubt) for e in group for doubt in doubts_about(canonical[e.version.parse_key]))
        rows = list(_rows(seen, group, canonical))
        checked += len(rows)
        serving = _already_serving(seen, group)
        approved = {(e.source, e.path) for e in group if seen.registry.approved(garbled_finding(e.version.parse_key))}
        if rows:  # expectations pass on an empty frame, so there is nothing to learn from one
            columns: Columns = {name: [row[name] for row in rows] for name in rows[0]}
            for unmet in validate(columns, [expectation for _, expectation in suite]):
                problem = suite[unmet.expectation][0]
                for at in unmet.rows:
                    found = Offender(columns["path"][at], problem)
                    file = columns["source"][at], found.subject
                    if not (problem == _GARBLED and file in approved):
                        (accepted if file in serving else faults).append(found)
                faults += [] if unmet.rows else [Offender("the chunks as a whole", f"{problem}: {unmet.detail}")]
    metrics = {"chunks_checked": checked, **seen.fault_metrics(len(misread))}
    if faults:
        advice = "Fix or exclude the documents, or accept them with `kp approve --reason ...`."
        return Judgement("failed", "some chunks are malformed", advice, faults, metrics)
    if accepted:
        advice = "Fix or exclude the documents."
        return Judgement("warned", "some chunks that already serve are malformed", advice, accepted + doubts, metrics)
    if doubts:
        advice = "Compare them with their originals. A better scan, or a copy without a password, is read in full."
        return Judgement("warned", "some documents may be read in part or out of order", advice, doubts, metrics)
    summary = f"{count(checked, 'chunk meets', 'chunks meet')} {count(len(suite), 'expectation')}"
    return Judgement("passed", summary, metrics=metrics)


def _to_check(seen: Inspection) -> Mapping[str, Entry | None]:
    """A suite that has changed runs on everything."""
    before = seen.active.manifest.checked_with if seen.active else {}
    if not seen.thorough and before.get("expectations") != seen.run.check_files(seen.collection).get("expectations"):
        return seen.generations.entries(seen.generation)
    return seen.examined if seen.thorough else seen.changed


def _already_serving(seen: Inspection, entries: list[Entry]) -> set[tuple[str, str]]:
    """By source and path. Blocking would not take their chunks out, and an override would last only until a rebuild."""
    if not seen.active or seen.active.manifest.contracts.embedded != seen.generation.manifest.contracts.embedded:
        return set()
    before = seen.generations.entries(seen.active, [entry.document_id for entry in entries])
    served = {entry.version.representation_id for entry in before.values()}
    return {(entry.source, entry.path) for entry in entries if entry.version.representation_id in served}


def _built_in(max_tokens: int) -> list[tuple[str, Expectation]]:
    bounds = [
        ("has an empty chunk", "characters", 1, None),
        ("has a chunk that is too long for the model", "tokens", 1, max_tokens),
        (_GARBLED, "garbled_share", 0, MAX_GARBLED_SHARE),
        ("has a table with overlapping or misplaced cells", "bad_cells", 0, 0),
        ("has an invalid vector", "vector_norm", 0.99, 1.01),
        ("has a chunk whose citation gives other text", "citation_errors", 0, 0),
    ]
    kind = "expect_column_values_to_be_between"
    return [
        (problem, {"type": kind, "kwargs": {"column": column, "min_value": low, "max_value": high}})
        for problem, column, low, high in bounds
    ]


class _Given(msgspec.Struct):
    type: str
    kwargs: dict[str, object]


class _Suite(msgspec.Struct):
    expectations: list[_Given]


def _users_own(seen: Inspection) -> list[tuple[str, Expectation]]:
    if not seen.settings.gates.expectations:
        return []
    file = seen.run.settings.resolve(seen.settings.gates.expectations)
    try:
        suite = msgspec.json.decode(decode(file.read_bytes()), type=_Suite)
    except (OSError, ValueError) as error:
        raise UsageError(f"{file} is no readable Great Expectations suite: {error}.") from None
    return [
        (f"fails {given.type}({given.kwargs.get('column', '')})", msgspec.to_builtins(given))
        for given in suite.expectations
    ]


def _rows(
    seen: Inspection, entries: Sequence[Entry], canonical: dict[str, CanonicalDocument]
) -> Iterator[dict[str, object]]:
    chunks = seen.content.chunks(entries)
    digests = [chunk.input_digest for own in chunks.values() for chunk in own]
    norms = dict(
        zip(digests, np.nan_to_num(np.linalg.norm(seen.content.vectors(digests), axis=1)).tolist(), strict=True)
    )
    for entry in entries:
        document = canonical[entry.version.parse_key]
        elements = {element.id: element for element in document.elements}
        bad_cells = {element.id: _bad_cells(element) for element in document.elements if element.cells}
        coverage, order = page_coverage(document.elements), reading_order(document.elements)
        for chunk in chunks.get(entry.version.representation_id, ()):
            yield {
                "chunk_id": chunk.chunk_id,
                "source": entry.source,
                "path": entry.path,
                "format": document.format,
                "title": entry.version.metadata.title,
                "class": entry.version.metadata.business_class,
                "language": document.language,
                "headings": " > ".join(chunk.heading_path),
                "text": chunk.text,
                "characters": len(chunk.text.strip()),
                "tokens": chunk.tokens,
                "garbled_share": garbled_share(chunk.text),
                "bad_cells": sum(bad_cells.get(span.element, 0) for span in chunk.spans),
                "page_coverage": coverage,
                "reading_order": order,
                "ocr_confidence": ocr_confidence([elements[s.element] for s in chunk.spans if s.element in elements]),
                "vector_norm": norms[chunk.input_digest],
                "citation_errors": int(not _round_trips(chunk, elements)),
            }


def _bad_cells(table: Element) -> int:
    misplaced = sum(min(cell.row, cell.column, cell.row_span - 1, cell.column_span - 1) < 0 for cell in table.cells)
    return misplaced + len(table.cells) - len({(cell.row, cell.column) for cell in table.cells})


def _round_trips(chunk: Chunk, elements: dict[str, Element]) -> bool:
    return all(span.element in elements for span in chunk.spans) and span_text(elements, chunk.spans) == chunk.text


def _lost_text(seen: Inspection, entries: list[Entry]) -> Iterator[Offender]:
    """The same bytes, parsed again, must not give much less text."""
    before = seen.generations.entries(seen.active, [entry.document_id for entry in entries]) if seen.active else {}
    for entry in entries:
        if (earlier := before.get(entry.document_id)) and earlier.version.raw_digest == entry.version.raw_digest:
            was, now = earlier.version.characters, entry.version.characters
            if now < _MIN_TEXT_KEPT * was:
                yield Offender(entry.path, f"lost text to a parser change: {was} characters became {now}")
