"""Pages to one flow of elements, without running headers, footers and page numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import replace
from statistics import median
from typing import NamedTuple

from knowledge_pipeline.model.canonical import Box, Element, Parsed, Place
from knowledge_pipeline.model.formats import ocr_folder
from knowledge_pipeline.stages.parse import ocr

_MARGIN = 0.12  # of the page's height, at its top and at its bottom
_USUAL_MARGIN = 0.088  # an inch, where a word processor begins the body
_NEXT_LINE = 0.035  # as far as the next line or paragraph of the body may be
_SIDE_MARGIN = 0.06
_NUMBER = re.compile(r"\d+")
_PAGE_NUMBER = re.compile(r"(?:page|p\.)?[\s-]*(\d{1,4})(?:\s*(?:/|of)\s*\d+)?[\s-]*(?:쪽|페이지)?", re.IGNORECASE)
_SAME_HEIGHT = 0.006  # of the page


class Line(NamedTuple):
    """A piece of text in a margin."""

    text: str
    height: float
    outermost: bool  # no other text lies between it and the edge of the page
    aside: bool  # in the left or right margin


type Block = tuple[Element, tuple[int, ...]]  # with the text items that it was read from


class Page(NamedTuple):
    blocks: list[Block]
    margins: dict[int, Line]  # by text item


def box_on(size: tuple[float, float], box: Box) -> Box:
    left, top, right, bottom = (round(min(max(at / size[n % 2], 0.0), 1.0), 4) for n, at in enumerate(box))
    return left, top, right, bottom


def margins_of(items: list[tuple[str, Box]]) -> dict[int, Line]:
    """Of all the text items of a page, given as fractions of it."""
    heights = [(box[1] + box[3]) / 2 for _, box in items]
    top, bottom = min(heights, default=0), max(heights, default=0)
    title_size = 1.4 * median([box[3] - box[1] for _, box in items] or [0])  # slides repeat their titles
    upper, lower = _margin(heights), 1 - _margin([1 - height for height in heights])
    lines = {}
    for at, ((text, box), height) in enumerate(zip(items, heights, strict=True)):
        aside = box[2] < _SIDE_MARGIN or box[0] > 1 - _SIDE_MARGIN
        inside = _MARGIN < height < 1 - _MARGIN if _PAGE_NUMBER.fullmatch(text.strip()) else upper < height < lower
        if aside or (not inside and (box[3] - box[1] <= title_size or text.isdigit())):
            lines[at] = Line(" ".join(text.split()), height, min(height - top, bottom - height) < _SAME_HEIGHT, aside)
    return lines


def _margin(distances: list[float]) -> float:
    """How far from an edge running text may stand. A warning that opens many pages recurs too, but joins the body."""
    first = min((at for at in distances if at > _USUAL_MARGIN), default=1)
    joins_header = any(first - _NEXT_LINE / 2 < at < first for at in distances)
    joins_body = any(first + _SAME_HEIGHT < at < first + _NEXT_LINE for at in distances)
    return _USUAL_MARGIN if joins_body and not joins_header else _MARGIN


def assemble(pages: dict[int, Page], unread: set[int]) -> Parsed:
    """A few unread pages are marked. With most of them unread, there is no document to speak of."""
    if 2 * len(unread) > len(pages):
        raise ocr.illegible() if ocr_folder() else ocr.missing()
    for number in unread:
        pages[number].blocks.append((Element("unread", "", Place(page=number)), ()))
    return Parsed(tuple(_join_broken(_without_running_text(list(pages.values())))))


def _without_running_text(pages: list[Page]) -> Iterator[Element]:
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
    """By page, the items in a margin that recur at the same height."""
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
    return {number: _whole_lines(page, running[number]) for number, page in enumerate(pages)}


def _whole_lines(page: Page, recurring: set[int]) -> set[int]:
    """A bullet or a word of the body may recur by chance. The rest of its line does not."""
    kept = set()
    for item in recurring:
        own = page.margins[item]
        line = [at for at, other in page.margins.items() if abs(other.height - own.height) < _SAME_HEIGHT]
        balance = sum(len(page.margins[at].text) * (1 if at in recurring else -1) for at in line)
        if balance >= 0 or own.aside or (own.outermost and _PAGE_NUMBER.fullmatch(own.text)):
            kept.add(item)
    return kept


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


def _join_broken(elements: Iterable[Element]) -> Iterator[Element]:
    """Joins the halves of a sentence that a column's end or a change of font has parted, within one page."""
    held = None
    for element in elements:
        if held and _continues(held, element):
            held = replace(held, text=f"{held.text} {element.text}", place=held.place.through(element.place))
            continue
        if held:
            yield held
        held = element
    if held:
        yield held


def _continues(before: Element, after: Element) -> bool:
    return (
        before.kind in ("paragraph", "list_item")
        and after.kind == "paragraph"
        and before.place.page == after.place.page
        and after.text[:1].islower()
        and (before.text[-1:].isalnum() or before.text.endswith(","))
    )
