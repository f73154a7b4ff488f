"""Reads in every way that there is, as every caller, and compares what comes back with the model."""

from contextlib import nullcontext, suppress
from datetime import UTC, datetime

from knowledge_pipeline.model.errors import NotFound, PipelineError
from tests.leaks.model import CALLERS
from tests.leaks.site import FORBIDDEN

QUERY = "tree"  # the one word that all texts have
_ALL_HITS = 100
_CITATIONS_A_CHECK = 3  # each takes as long as all of a caller's searches


class Wrong(Exception):
    """The product and the model disagree."""


def check(story, site, rng):
    for machine in site.machines:
        for read in (_search, _search_the_past, _cite):
            with suppress(PipelineError) if machine.behind else nullcontext():  # it may refuse, but it may not leak
                read(story, machine, rng)
    if site.alias and story.model.published:  # `--no-publish` leaves the alias alone
        for caller, principals in CALLERS.items():
            hits = site.alias(QUERY, principals, k=_ALL_HITS)
            found = {(hit["path"], _judge(story, caller, hit["text"], hit["path"], "the alias")) for hit in hits}
            _require(story, caller, found, "the alias")
    story.opened = {(name, caller) for name, text in story.citations.items() for caller in story.model.readers(text)}


def _judge(story, caller, shown, path, way):
    """Returns the text that was shown, which is known by its secrets."""
    words = set(shown.split())
    if FORBIDDEN in words:
        raise Wrong(f"Leak: {way} shows {caller} the file that blocks releases")
    text = tuple(line for line in story.lines if not words.isdisjoint(line.split()))
    if text and caller not in (readers := story.model.readers(text)):
        raise Wrong(f"Leak: {way} shows {caller} {story.label(text)} at {path}; its readers are {sorted(readers)}")
    return text


def _require(story, caller, found, way):
    for document in story.model.owed(caller):
        if (document.path.partition("/")[2], document.text) not in found:
            raise Wrong(f"Missing: {way} does not show {caller} {story.label(document.text)} at {document.path}")


def _search(story, machine, rng):
    mode = rng.choice(("keyword", "vector", "hybrid"))
    way = f"{mode} search on the {machine.name} machine"
    for caller, principals in CALLERS.items():
        found = set()
        for hit in machine.reader.search(QUERY, principals, _ALL_HITS, mode).hits:
            text = _judge(story, caller, hit.text, hit.path, way)
            found |= {(place.path, text) for place in (hit, *hit.copies)}
            story.citations[hit.citation.id] = text
        if not machine.behind:
            _require(story, caller, found, way)


def _search_the_past(story, machine, rng):
    moments = [(f"sync {number}", moment) for number, moment in enumerate(story.moments, 1)]
    for name, moment in (*rng.sample(moments[:-1], min(2, len(moments) - 1)), ("now", datetime.now(UTC))):
        way = f"search as of {name} on the {machine.name} machine"
        for caller, principals in CALLERS.items():
            found = set()
            for hit in machine.reader.search(QUERY, principals, _ALL_HITS, "keyword", as_of=moment).hits:
                text = _judge(story, caller, hit.text, hit.path, way)
                found |= {(place.path, text) for place in (hit, *hit.copies)}
            if name == "now" and not machine.behind:
                _require(story, caller, found, way)


def _cite(story, machine, rng):
    """Tries a few citations that must not open, first those that were open at the last check."""
    closed = {
        (citation, caller): (story.label(text), caller)
        for citation, text in story.citations.items()
        for caller in CALLERS
        if text and caller not in story.model.readers(text)
    }
    pairs = sorted(closed, key=closed.get)  # ids differ from one store to the next, and must not steer the choice
    rng.shuffle(pairs)
    pairs.sort(key=lambda pair: pair not in story.opened)
    for citation, caller in pairs[:_CITATIONS_A_CHECK]:
        with suppress(NotFound):
            passage = machine.reader.cite(citation, CALLERS[caller])
            _judge(story, caller, passage.text, passage.path, f"a citation on the {machine.name} machine")
