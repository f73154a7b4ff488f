"""The questions that a generation is judged on: the user's gold file, or probes drawn from the corpus."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import polars as pl
from msgspec import Struct, field

from knowledge_pipeline.gates.inspection import Inspection
from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.records import Registration
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.text import decode, normalize
from knowledge_pipeline.search.answer import MAX_QUERY_CHARACTERS
from knowledge_pipeline.store.frames import from_frame
from knowledge_pipeline.store.table import among

PROBES = 16
_PROBE_WORDS = 12


class Question(NamedTuple):
    query: str
    relevant: frozenset[str]  # document ids
    held: frozenset[str] | None  # None: asked without an access filter
    quote: str | None = None  # words that the cited passage must hold
    probe: bool = False


class GoldWarning(Struct, frozen=True):
    """A line of the gold file that, in whole or in part, could never be asked."""

    line: int
    problem: str


class Questions(NamedTuple):
    asked: list[Question]
    unknown: list[str]  # names in the gold file that no document has had
    warnings: list[GoldWarning]


class _Gold(Struct, forbid_unknown_fields=True):
    query: str
    relevant: list[str] | str
    principals: list[str] | str | None = field(default=None, name="as")
    quote: str | None = None
    id: str | int | None = None


def gold_questions(seen: Inspection) -> Questions:
    """The questions that still have an answer in this generation, and the file's mistakes."""
    lines = _read_gold(seen)
    names = {name for line in lines.values() for name in _listed(line.relevant)}
    known = seen.registry.history().filter(among("path", names) | among("document_id", names)).sort("seq")
    documents: dict[str, dict[str, str]] = {}  # for each name and source, the document that last had it
    for path, source, document_id in known.select("path", "source", "document_id").collect().iter_rows():
        documents.setdefault(path, {})[source] = document_id
        documents[document_id] = {source: document_id}
    named = {name: set(documents.get(name, {}).values()) for name in names}
    entries = seen.generations.entries(seen.generation, set[str]().union(*named.values()))
    questions, warnings = [], []
    closed: list[tuple[int, str, frozenset[str]]] = []
    for number, line in lines.items():
        if problem := _problem(line):
            warnings.append(GoldWarning(number, problem))
            continue
        held = None if line.principals is None else held_by(_listed(line.principals))
        relevant: set[str] = set()
        for name in dict.fromkeys(_listed(line.relevant)):
            # A document that was rightly deleted or closed to this caller is no regression.
            readable = {d for d in named[name] if d in entries and (held is None or entries[d].access.permits(held))}
            relevant |= readable
            if held and named[name] and not readable:
                closed.append((number, name, held))
        if relevant:
            questions.append(Question(line.query, frozenset(relevant), held, line.quote))
    past = _histories(seen, {d for _, name, _ in closed for d in named[name]})
    warnings += [
        GoldWarning(number, f"has an `as` that could never read {name}")
        for number, name, held in closed
        # A purge erases the rows that would tell.
        if not any(row.access.permits(held) or row.reason == "purged" for d in named[name] for row in past[d])
    ]
    return Questions(questions, sorted(names - documents.keys()), sorted(warnings, key=lambda warning: warning.line))


def _problem(line: _Gold) -> str | None:
    if not line.relevant:
        return "names no document in `relevant`"
    if not 0 < len(normalize(line.query).strip()) <= MAX_QUERY_CHARACTERS:
        return f"needs a `query` of 1 to {MAX_QUERY_CHARACTERS:,} characters"
    return None


def _histories(seen: Inspection, document_ids: set[str]) -> dict[str, list[Registration]]:
    found: dict[str, list[Registration]] = {document_id: [] for document_id in document_ids}
    for row in from_frame(Registration, seen.registry.history().filter(among("document_id", document_ids)).collect()):
        found[row.document_id].append(row)
    return found


def _listed(values: list[str] | str) -> list[str]:
    listed = [values] if isinstance(values, str) else values
    return [normalize(value).strip().replace("\\", "/").removeprefix("./") for value in listed]


def _read_gold(seen: Inspection) -> dict[int, _Gold]:
    """By line number."""
    file = seen.run.settings.resolve(seen.settings.gold or "")
    try:
        text = normalize(decode(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise UsageError(f"The gold file {file} cannot be read ({error}). Check `gold`.") from None
    lines = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                lines[number] = msgspec.convert(json.loads(line), _Gold)
        except (ValueError, RecursionError) as error:
            example = '{"query": "...", "relevant": ["a.md"]}'
            raise UsageError(f"{file}, line {number}: {error}. Each line is one object, such as {example}.") from None
    return lines


def probe_questions(seen: Inspection) -> list[Question]:
    """Each probe is a few words of one passage, which search should find again."""
    entries: Mapping[str, Entry | None] = seen.examined
    random, filled = seen.random(), [entry for entry in entries.values() if entry and entry.version.characters]
    chosen = random.sample(filled, min(PROBES, len(filled)))
    chunks = seen.content.scan_chunks(chosen).select("document_id", "text").sort(pl.all()).collect()
    questions = []
    for (document_id,), texts in chunks.group_by("document_id", maintain_order=True):
        passages = [text.split() for text in texts["text"]]
        words = max(random.sample(passages, min(3, len(passages))), key=len)
        start = random.randrange(max(1, len(words) - _PROBE_WORDS))
        query = " ".join(words[start : start + _PROBE_WORDS])[:300]
        if sum(character.isalpha() for character in query) >= 3:
            questions.append(Question(query, frozenset([document_id]), None, query, probe=True))
    return questions
