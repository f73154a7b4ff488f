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
from knowledge_pipeline.model.releases import Entry
from knowledge_pipeline.model.text import decode, normalize
from knowledge_pipeline.store.table import among

PROBES = 16
_PROBE_WORDS = 12


class Question(NamedTuple):
    query: str
    relevant: frozenset[str]  # document ids
    held: frozenset[str] | None  # None: asked without an access filter
    quote: str | None = None  # words that the cited passage must hold
    probe: bool = False


class _Gold(Struct, forbid_unknown_fields=True):
    query: str
    relevant: list[str] | str
    principals: list[str] | str | None = field(default=None, name="as")
    quote: str | None = None
    id: str | int | None = None


def gold_questions(seen: Inspection) -> tuple[list[Question], list[str]]:
    """The questions that still have an answer in this generation, and the names that no document ever had."""
    lines = _read_gold(seen)
    names = {name for line in lines for name in _listed(line.relevant)}
    known = seen.registry.history().filter(among("path", names) | among("document_id", names)).sort("seq")
    documents: dict[str, dict[str, str]] = {}  # for each name and source, the document that last had it
    for path, source, document_id in known.select("path", "source", "document_id").collect().iter_rows():
        documents.setdefault(path, {})[source] = document_id
        documents[document_id] = {source: document_id}
    entries = seen.generations.entries(seen.generation, {d for named in documents.values() for d in named.values()})
    questions = []
    for line in lines:
        held = None if line.principals is None else held_by(_listed(line.principals))
        named = {d for name in _listed(line.relevant) for d in documents.get(name, {}).values()}
        # A document that was rightly deleted or closed to this caller is no regression.
        relevant = frozenset(d for d in named if d in entries and (held is None or entries[d].access.permits(held)))
        if relevant:
            questions.append(Question(line.query, relevant, held, line.quote))
    return questions, sorted(names - documents.keys())


def _listed(values: list[str] | str) -> list[str]:
    listed = [values] if isinstance(values, str) else values
    return [normalize(value).strip().replace("\\", "/").removeprefix("./") for value in listed]


def _read_gold(seen: Inspection) -> list[_Gold]:
    file = seen.run.settings.resolve(seen.settings.gold or "")
    try:
        text = normalize(decode(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise UsageError(f"The gold file {file} cannot be read ({error}). Check `gold`.") from None
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            lines += [msgspec.convert(json.loads(line), _Gold)] if line.strip() else []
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
