"""How well a document's pages were read. Each measure runs from 0 to 1, and is 1 where it does not apply."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from knowledge_pipeline.model.canonical import Box, Element
from knowledge_pipeline.model.parses import CanonicalDocument

MIN_OCR_CONFIDENCE = 0.8
MIN_READING_ORDER = 0.8
_FEW_STEPS = 10  # one odd step on a short page proves nothing


def page_coverage(elements: Sequence[Element]) -> float:
    """The share of the pages with anything on them that could be read."""
    pages = {element.place.surface for element in elements if element.place.page}
    unread = {element.place.surface for element in elements if element.kind == "unread"}
    return 1 - len(pages & unread) / max(len(pages), 1)


def ocr_confidence(elements: Sequence[Element]) -> float:
    """The mean over all characters. Those of a text layer count as certain."""
    doubt = sum((1 - element.confidence) * len(element.text) for element in elements if element.confidence is not None)
    return 1 - doubt / max(sum(len(element.text) for element in elements), 1)


def reading_order(elements: Sequence[Element]) -> float:
    """The share of the steps from one block to the next that a reader could make."""
    places = (element.place for element in elements if element.place.boxes)
    steps = [(a.boxes[-1], b.boxes[0]) for a, b in pairwise(places) if a.surface == b.surface]
    return 1 - sum(_goes_backwards(*step) for step in steps) / max(len(steps), _FEW_STEPS)


def _goes_backwards(before: Box, after: Box) -> bool:
    """Whether the step from one block to the next leads up the same column, or to the left at the same height."""
    if after[3] <= before[1]:
        return after[0] < (before[0] + before[2]) / 2
    return after[1] < before[3] and after[2] <= before[0]


def doubts_about(document: CanonicalDocument) -> Iterator[str]:
    """These only warn: a real document with one poor page is still better found than not."""
    if unread := [str(element.place) for element in document.elements if element.kind == "unread"]:
        more = f" and {len(unread) - 5} more" if len(unread) > 5 else ""
        yield f"could not be read at {', '.join(unread[:5])}{more}"
    if (confidence := ocr_confidence(document.elements)) < MIN_OCR_CONFIDENCE:
        yield f"was read by OCR with a confidence of {confidence:.0%}"
    if (order := reading_order(document.elements)) < MIN_READING_ORDER:
        yield f"may be out of reading order: {1 - order:.0%} of the steps between its blocks go backwards"
