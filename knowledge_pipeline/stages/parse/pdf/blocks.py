"""liteparse's layout blocks of one page, as canonical elements with their boxes."""

import re
from collections.abc import Iterable
from statistics import median
from typing import Any

from liteparse.types import LayoutBlock, ParsedPage, TextItem

from knowledge_pipeline.model.canonical import Box, Cell, Element, Kind, Place, hull, table
from knowledge_pipeline.stages.parse.pdf.pages import Page, box_on, margins_of
from knowledge_pipeline.stages.parse.pdf.ruled import Ruled, items_in, ruled_tables, text_of, words_of
from knowledge_pipeline.stages.parse.plain import raised

_MAX_HEADING = 200  # characters
_MARKUP = re.compile(r"\\([*_\\])|\*+|~~|`|</?(?:u|sub)>")
_SUPERSCRIPT = re.compile(r"<sup>(.*?)</sup>")
_CAPTION = re.compile(r"[\[<]?(?:Figure|Fig\.|Table|Listing|그림|표)\s*\d[\d.-]*(?:[:.\]>]|\s+[A-Z가-힣][^.]*$)")
_EQUATION = re.compile(r"\$[^$]*[\\^_=][^$]*\$(?:\s*\(\d+\))?")
_FOOTNOTE = re.compile(r"\^?\d{1,3}\)?\s?\D|[*∗†‡]")
_SYMBOL_BULLET = re.compile(r"(?<!\S)[\ue000-\uf8ff\x80-\x9f](?!\S)")


_Block = tuple[Element, tuple[int, ...]]


def read_page(page: ParsedPage) -> Page:
    sizes = [item.height for item in page.text_items if len(item.text) > 20]
    body_size = median(sizes) if sizes else 0
    in_text = {at for block in page.blocks or () if block.kind != "table" for at in block.text_item_indices}
    blocks: list[_Block] = []
    for block in page.blocks or ():
        if block.kind == "table":
            items = items_in(page, _corners(block.bbox)) - in_text if block.bbox else frozenset()
            blocks.append((_table(page, block), tuple(sorted(items))))
        elif block.text or block.lines:
            blocks.append((_text(page, block, body_size), tuple(block.text_item_indices)))
    for ruled in ruled_tables(page):
        blocks = _with_table(page, blocks, ruled)
    size = page.width, page.height
    return Page(blocks, margins_of([(item.text, _share(size, item)) for item in page.text_items]))


def _with_table(page: ParsedPage, blocks: list[_Block], ruled: Ruled) -> list[_Block]:
    """A drawn grid takes the place of what liteparse made of its text, unless that is a far larger table."""
    touched = [at for at, (_, items) in enumerate(blocks) if not ruled.items.isdisjoint(items)]
    if not touched or any(blocks[at][0].cells and len(blocks[at][1]) > 2 * len(ruled.items) for at in touched):
        return blocks
    above: list[_Block] = []
    below: list[_Block] = []
    for at in touched:
        for side, is_above in ((above, True), (below, False)):
            top = ruled.element.place.boxes[0][1] * page.height
            rest = tuple(n for n in blocks[at][1] if n not in ruled.items and (page.text_items[n].y < top) == is_above)
            if items := [page.text_items[n] for n in rest]:
                side.append((Element("paragraph", text_of(words_of(items)), _place(page, items)), rest))
    later = [block for at, block in enumerate(blocks) if at > touched[0] and at not in touched]
    return [*blocks[: touched[0]], *above, (ruled.element, tuple(ruled.items)), *below, *later]


def _corners(rectangle: Any) -> Box:
    return rectangle.x, rectangle.y, rectangle.x + rectangle.width, rectangle.y + rectangle.height


def _share(size: tuple[float, float], item: TextItem) -> Box:
    return item.x / size[0], item.y / size[1], (item.x + item.width) / size[0], (item.y + item.height) / size[1]


def _place(page: ParsedPage, rectangles: Iterable[Any]) -> Place:
    boxes = [_corners(rectangle) for rectangle in rectangles if rectangle]
    return Place(page=page.page_num, boxes=(box_on((page.width, page.height), hull(boxes)),) if boxes else ())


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
