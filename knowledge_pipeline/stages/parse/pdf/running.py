"""Takes running headers, footers and page numbers out: text in a margin that recurs at the same height."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from knowledge_pipeline.model.canonical import Element
from knowledge_pipeline.stages.parse.pdf.blocks import Line, Page

_NUMBER = re.compile(r"\d+")
_PAGE_NUMBER = re.compile(r"(?:page|p\.)?[\s-]*(\d{1,4})(?:\s*(?:/|of)\s*\d+)?[\s-]*(?:쪽|페이지)?", re.IGNORECASE)
_SAME_HEIGHT = 0.006  # of the page


def without_running_text(pages: list[Page]) -> Iterator[Element]:
    running = _running(pages)
    for number, page in enumerate(pages):
        gone = running[number]
        for element, items in page.blocks:
            if gone.isdisjoint(items):
                yield element
            elif not gone.issuperset(items):
                text = element.text
                for item in gone.intersection(items) if not element.cells else ():
                    text = _without(text, page.margins[item].text)
                yield replace(element, text=text)


def _without(text: str, line: str) -> str:
    """A header that the layout ran together with the body stands at one end of the block."""
    words = r"\s*".join(map(re.escape, line.split()))
    return re.sub(rf"\A{words}(?!\S)|(?<!\S){words}\Z", "", text, count=1).strip()


def _running(pages: list[Page]) -> dict[int, set[int]]:
    """By page, the items that run."""
    alike: dict[str, list[tuple[float, int, int, Line]]] = defaultdict(list)
    running: dict[int, set[int]] = defaultdict(set)
    for number, page in enumerate(pages):
        for item, line in page.margins.items():
            alike[_NUMBER.sub("#", line.text)].append((line.height, number, item, line))
            if line.outermost and (found := _PAGE_NUMBER.fullmatch(line.text)) and int(found[1]) == number + 1:
                running[number].add(item)
    for lines in alike.values():
        for group in _at_one_height(sorted(lines)):
            same: dict[object, list[tuple[int, int]]] = defaultdict(list)
            for _, number, item, line in group:
                for signature in _signatures(line.text, number):
                    same[signature].append((number, item))
            for places in same.values():
                if len({number for number, _ in places}) >= (2 if len(pages) <= 4 else 3):
                    for number, item in places:
                        running[number].add(item)
    return running


def _signatures(text: str, page: int) -> Iterator[object]:
    """Running text is the same on each page, but for one number that may count along with the pages."""
    yield text
    for found in _NUMBER.finditer(text):
        if len(found[0]) < 8:
            yield text[: found.start()], int(found[0]) - page, text[found.end() :]


def _at_one_height(lines: list[tuple[float, int, int, Line]]) -> Iterator[list[tuple[float, int, int, Line]]]:
    start = 0
    for end in range(1, len(lines) + 1):
        if end == len(lines) or lines[end][0] - lines[start][0] > _SAME_HEIGHT:
            yield lines[start:end]
            start = end
