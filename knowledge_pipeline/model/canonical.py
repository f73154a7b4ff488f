"""The one document model that every format is read into: ordered, typed elements with source positions."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import replace
from itertools import groupby
from typing import Literal

from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.text import normalize

# A "note" is a speaker's note. "unread" has no text: it marks a page or an attachment that could not be read.
Kind = Literal[
    "heading", "paragraph", "list_item", "code", "table", "figure", "caption", "equation", "footnote", "note", "unread"
]

_HANGUL = re.compile("[가-힣]")
_LATIN = re.compile("[A-Za-z]")
_CELL_NAME = re.compile(r"([A-Z]+)(\d+)")


type Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the page as it is displayed


class Place(Struct, frozen=True, omit_defaults=True):
    """Where text stands in its source file. Ranges count from 1 and include both ends."""

    lines: tuple[int, int] | None = None
    blocks: tuple[int, int] | None = None  # positions in reading order, for formats without lines or pages
    page: int | None = None
    boxes: tuple[Box, ...] = ()  # on that page, from its top left corner
    slide: int | None = None
    sheet: str | None = None
    cells: str | None = None  # on that sheet, such as "A2:D9"
    attachment: str | None = None  # the other fields then refer to this file inside a mail

    @property
    def surface(self) -> tuple[object, ...]:
        """Places on the same surface can be joined into one."""
        return self.attachment, self.page, self.slide, self.sheet

    def through(self, last: Place) -> Place:
        """The stretch from here to `last`, on the same surface."""
        return replace(
            self,
            lines=_cover(self.lines, last.lines),
            blocks=_cover(self.blocks, last.blocks),
            boxes=tuple(dict.fromkeys((*self.boxes, *last.boxes))),
            cells=_cover_cells(self.cells, last.cells),
        )

    def __str__(self) -> str:
        named = {"attachment": self.attachment, "page": self.page, "slide": self.slide, "sheet": self.sheet}
        parts = [f"{unit} {value}" for unit, value in named.items() if value]
        for unit, extent in (("line", self.lines), ("block", self.blocks)):
            if extent:
                parts.append(f"{unit} {extent[0]}" if extent[0] == extent[1] else f"{unit}s {extent[0]}-{extent[1]}")
        return " ".join([*parts, self.cells] if self.cells else parts)


def hull(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _cover(a: tuple[int, int] | None, b: tuple[int, int] | None) -> tuple[int, int] | None:
    return (min(a[0], b[0]), max(a[1], b[1])) if a and b else a or b


def _cover_cells(a: str | None, b: str | None) -> str | None:
    if not (a and b):
        return a or b
    corners = _CELL_NAME.findall(f"{a}:{b}")
    columns = sorted((letters for letters, _ in corners), key=lambda letters: (len(letters), letters))
    rows = sorted(int(number) for _, number in corners)
    return ":".join(dict.fromkeys((f"{columns[0]}{rows[0]}", f"{columns[-1]}{rows[-1]}")))


class Cell(Struct, frozen=True, array_like=True):
    text: str
    row: int
    column: int
    row_span: int = 1
    column_span: int = 1


class Element(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    text: str
    place: Place
    level: int = 0  # of a heading or a list item; 1 for a footnote that is gathered at the end of the document
    cells: tuple[Cell, ...] = ()
    header_rows: int = 0  # leading lines of a table's text, repeated in each of its chunks
    rows: tuple[Place, ...] = ()  # of each line of a table's text, where the format tells
    confidence: float | None = None  # from 0 to 1, of text that OCR read
    id: str = ""

    @property
    def part(self) -> tuple[object, ...]:
        """No heading and no chunk reaches from one part into the next."""
        return self.place.attachment, self.place.slide, self.place.sheet, self.kind == "footnote" and self.level > 0


class Span(Struct, frozen=True, array_like=True):
    """Characters `start` to `end` of one element's text."""

    element: str
    start: int
    end: int


class Parsed(Struct, frozen=True):
    """What a reader makes of one file."""

    elements: tuple[Element, ...]
    title: str = ""
    tags: tuple[str, ...] = ()


def table(
    cells: Iterable[Cell], place: Place, header_rows: int = 1, row_place: Callable[[int], Place] | None = None
) -> Element:
    """A table element. Its text has one line a row, without the rows and columns that hold nothing.

    A cell that spans rows stands in each of them, so that a row makes sense in whichever chunk it lands.
    """
    kept = tuple(replace(cell, text=text) for cell in cells if (text := normalize(cell.text).strip()))
    rows: dict[int, dict[int, str]] = {row: {} for row in sorted({cell.row for cell in kept})}
    for cell in kept:
        text = " ".join(cell.text.split())
        for row in range(cell.row, cell.row + cell.row_span):
            if row in rows:
                rows[row][cell.column] = text
    columns = sorted({cell.column for cell in kept})
    lines = (" | ".join(row.get(at, "") for at in columns[: bisect(columns, max(row))]) for row in rows.values())
    return Element(
        "table",
        "\n".join(line.lstrip() for line in lines),
        place,
        cells=kept,
        header_rows=min(header_rows, max(len(rows) - 1, 0)),
        rows=tuple(map(row_place, rows)) if row_place else (),
    )


def under_headings(elements: Iterable[Element]) -> Iterator[tuple[tuple[str, ...], Element]]:
    """Each element with its heading path. A heading's path ends in itself."""
    for _, part in groupby(elements, key=lambda element: element.part):
        open_headings: list[Element] = []
        path: tuple[str, ...] = ()
        for element in part:
            if element.kind == "heading":
                open_headings = [*(h for h in open_headings if h.level < element.level), element]
                path = tuple(heading.text for heading in open_headings)
            yield path, element


def finish(parsed: Parsed) -> Parsed:
    """Normalizes a reader's output, drops blank elements and gives the others their ids."""
    cleaned = (replace(element, text=normalize(element.text).rstrip()) for element in parsed.elements)
    seen: Counter[tuple[tuple[str, ...], str, str]] = Counter()
    elements = []
    for path, element in under_headings(e for e in cleaned if e.text or e.kind == "unread"):
        key = (path, element.kind, element.text)
        elements.append(replace(element, id=ids.element_id(*key, seen[key])))
        seen[key] += 1
    return Parsed(tuple(elements), normalize(parsed.title).strip(), tuple(map(normalize, parsed.tags)))


def span_text(elements: dict[str, Element], spans: Sequence[Span]) -> str:
    """The text that the spans cover. Chunks are made with this, so a citation gives back exactly its chunk."""
    parts: list[str] = []
    previous: Element | None = None
    for span in spans:
        element = elements[span.element]
        if previous:
            tight = previous is element or previous.kind == element.kind == "list_item"
            parts.append("\n" if tight else "\n\n")
        parts.append(element.text[span.start : span.end])
        previous = element
    return "".join(parts)


def language_of(text: str) -> str:
    """`ko`, `en`, or empty. Korean technical text is full of Latin letters, so a little Hangul decides."""
    if (hangul := len(_HANGUL.findall(text))) and hangul * 20 > len(_LATIN.findall(text)):
        return "ko"
    return "en" if _LATIN.search(text) else ""
