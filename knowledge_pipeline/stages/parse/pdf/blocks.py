"""liteparse's layout blocks of one page, as canonical elements with their boxes."""

import re
from collections.abc import Iterable, Iterator
from statistics import fmean, median
from typing import Any, NamedTuple

from liteparse.types import LayoutBlock, ParsedPage
from msgspec.structs import replace

from knowledge_pipeline.model.canonical import Box, Cell, Element, Kind, Place, hull, table
from knowledge_pipeline.stages.parse.plain import raised

MARGIN = 0.12  # of the page's height, at its top and at its bottom
_SIDE_MARGIN = 0.06
_MAX_HEADING = 200  # characters
_MARKUP = re.compile(r"\\([*_\\])|\*+|~~|`|</?(?:u|sub)>")
_SUPERSCRIPT = re.compile(r"<sup>(.*?)</sup>")
_CAPTION = re.compile(r"[\[<]?(?:Figure|Fig\.|Table|Listing|그림|표)\s*\d[\d.-]*(?:[:.\]>]|\s+[A-Z가-힣][^.]*$)")
_EQUATION = re.compile(r"\$[^$]*[\\^_=][^$]*\$(?:\s*\(\d+\))?")
_FOOTNOTE = re.compile(r"\^?\d{1,3}\)?\s?\D|[*∗†‡]")
_SYMBOL_BULLET = re.compile(r"(?<!\S)[\ue000-\uf8ff\x80-\x9f](?!\S)")


class Line(NamedTuple):
    """A piece of text in a margin."""

    text: str
    height: float
    outermost: bool  # no other text lies between it and the edge of the page


class Page(NamedTuple):
    blocks: list[tuple[Element, tuple[int, ...]]]  # each with the text items that it was read from
    margins: dict[int, Line]  # by text item


def read_page(page: ParsedPage) -> Page:
    sizes = [item.height for item in page.text_items if len(item.text) > 20]
    body_size = median(sizes) if sizes else 0
    blocks = []
    for block in page.blocks or ():
        if block.kind == "table":
            blocks.append((_table(page, block), _items_in(page, block.bbox)))
        elif block.text or block.lines:
            blocks.append((_text(page, block, body_size), tuple(block.text_item_indices)))
    blocks = [(_with_confidence(page, element, items), items) for element, items in blocks]
    return Page(blocks, dict(_margins(page)))


def box_of(page: ParsedPage, left: float, top: float, right: float, bottom: float) -> Box:
    def share(value: float, whole: float) -> float:
        return round(min(max(value / whole, 0.0), 1.0), 4)

    return share(left, page.width), share(top, page.height), share(right, page.width), share(bottom, page.height)


def _place(page: ParsedPage, rectangles: Iterable[Any]) -> Place:
    boxes = [box_of(page, r.x, r.y, r.x + r.width, r.y + r.height) for r in rectangles if r]
    return Place(page=page.page_num, boxes=(hull(boxes),) if boxes else ())


def _items_in(page: ParsedPage, area: Any) -> tuple[int, ...]:
    return tuple(
        at
        for at, item in enumerate(page.text_items)
        if area
        and 0 <= item.x + item.width / 2 - area.x <= area.width
        and 0 <= item.y + item.height / 2 - area.y <= area.height
    )


def _table(page: ParsedPage, block: LayoutBlock) -> Element:
    rows = [*([block.header] if block.header else []), *(block.rows or ())]
    cells = [Cell(cell.text, r, c) for r, row in enumerate(rows) for c, cell in enumerate(row)]
    whole = _place(page, [block.bbox])

    def row_place(row: int) -> Place:
        place = _place(page, (cell.bbox for cell in rows[row]))
        return place if place.boxes else whole

    return table(cells, whole, row_place=row_place)


def _text(page: ParsedPage, block: LayoutBlock, body_size: float) -> Element:
    place = _place(page, [block.bbox])
    if block.lines:
        return Element("code" if block.kind == "code" else "paragraph", "\n".join(block.lines), place)
    text = _SYMBOL_BULLET.sub("•", block.text or "")
    if block.kind == "heading":
        is_heading = len(text) <= _MAX_HEADING and any(map(str.isalpha, text)) and not _CAPTION.match(text)
        if is_heading:
            return Element("heading", text, place, block.level or 1)
    else:
        text = _SUPERSCRIPT.sub(lambda found: raised(found[1]), _MARKUP.sub(lambda found: found[1] or "", text))
    if block.kind == "list_item":
        return Element("list_item", f"{block.marker if block.ordered else '-'} {text}", place, (block.level or 0) + 1)
    kind: Kind = "caption" if _CAPTION.match(text) else "equation" if _EQUATION.fullmatch(text) else "paragraph"
    if _FOOTNOTE.match(text) and place.boxes and place.boxes[0][1] > 0.7 and block.text_item_indices:
        size = median(page.text_items[at].height for at in block.text_item_indices)
        kind = "footnote" if size < 0.92 * body_size else kind
    return Element(kind, text, place)


def _with_confidence(page: ParsedPage, element: Element, items: tuple[int, ...]) -> Element:
    scores = [score for at in items if (score := page.text_items[at].confidence) is not None]
    return replace(element, confidence=round(fmean(scores), 2)) if scores else element


def _margins(page: ParsedPage) -> Iterator[tuple[int, Line]]:
    heights = [(item.y + item.height / 2) / page.height for item in page.text_items]
    top, bottom = min(heights, default=0), max(heights, default=0)
    for at, (item, height) in enumerate(zip(page.text_items, heights, strict=True)):
        aside = item.x + item.width < _SIDE_MARGIN * page.width or item.x > (1 - _SIDE_MARGIN) * page.width
        if aside or not MARGIN < height < 1 - MARGIN:
            yield at, Line(" ".join(item.text.split()), height, min(height - top, bottom - height) < 0.005)


def join_broken(elements: Iterable[Element]) -> Iterator[Element]:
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
