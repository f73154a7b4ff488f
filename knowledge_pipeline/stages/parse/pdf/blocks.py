"""liteparse's layout blocks of one page, as canonical elements with their boxes."""

import re
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

from liteparse.types import LayoutBlock, ParsedPage

from knowledge_pipeline.model.canonical import Box, Cell, Element, Kind, Place, hull, table
from knowledge_pipeline.stages.parse.flow import raised
from knowledge_pipeline.stages.parse.pdf.columns import in_reading_order, is_prose, runs_of, share_of
from knowledge_pipeline.stages.parse.pdf.pages import Block, Page, box_on, margins_of
from knowledge_pipeline.stages.parse.pdf.ruled import Ruled, items_in, ruled_tables, text_of, words_of

_MAX_HEADING = 200  # characters
_PASSWORD = 1 << 13  # among the flags of a form field
_MARKUP = re.compile(r"\\([*_\\])|\*+|~~|`|</?(?:u|sub)>")
_SUPERSCRIPT = re.compile(r"<sup>(.*?)</sup>")
_CAPTION = re.compile(r"[\[<]?(?:Figure|Fig\.|Table|Listing|그림|표)\s*\d[\d.-]*(?:[:.\]>]|\s+[A-Z가-힣][^.]*$)")
_EQUATION = re.compile(r"\$[^$]*[\\^_=][^$]*\$(?:\s*\(\d+\))?")
_FOOTNOTE = re.compile(r"\^?\d{1,3}\)?\s?\D|[*∗†‡]")
_SYMBOL_BULLET = re.compile(r"(?<!\S)[\ue000-\uf8ff\x80-\x9f](?!\S)")


def read_page(page: ParsedPage) -> Page:
    sizes = [item.height for item in page.text_items if len(item.text) > 20]
    body_size = median(sizes) if sizes else 0
    in_text = {at for block in page.blocks or () if block.kind != "table" for at in block.text_item_indices}
    blocks: list[Block] = []
    for block in page.blocks or ():
        if block.kind == "table":
            items = items_in(page, _corners(block.bbox)) - in_text if block.bbox else frozenset()
            blocks.append((_table(page, block), tuple(sorted(items))))
        elif block.text or block.lines:
            blocks.append((_text(page, block, body_size), tuple(block.text_item_indices)))
    drawn = list(ruled_tables(page))
    if mistaken := [block for block in blocks if block[0].cells and _is_mistaken(page, block, drawn)]:
        blocks = _laid_out_afresh(page, [block for block in blocks if block not in mistaken], drawn)
    else:
        for ruled in drawn:
            blocks = _with_table(page, blocks, ruled)
    blocks += ((element, ()) for element in _typed_into_forms(page))
    return Page(blocks, margins_of([(i.text, share_of(page, i.x, i.y, i.width, i.height)) for i in page.text_items]))


def _typed_into_forms(page: ParsedPage) -> Iterator[Element]:
    """Values that the viewer draws, and the page's own text therefore lacks."""
    for field in page.form_fields or ():
        if not (field.value and field.rect and field.type in ("text", "combobox")) or field.field_flags & _PASSWORD:
            continue
        drawn = text_of(words_of(page.text_items[at] for at in items_in(page, _corners(field.rect))))
        if "".join(field.value.split())[:20] not in "".join(drawn.split()):
            text = ": ".join(filter(None, (field.alternate_name or field.name, field.value)))
            yield Element("paragraph", text, _place(page, [field.rect]))


def _is_mistaken(page: ParsedPage, block: Block, drawn: list[Ruled]) -> bool:
    """liteparse takes two columns of prose for a table, above all when one of them holds a real table."""
    element, items = block
    left, _, right, _ = element.place.boxes[0] if element.place.boxes else (0, 0, 0, 0)
    for ruled in drawn:
        box = ruled.element.place.boxes[0]
        if ruled.items <= set(items) and box[2] - box[0] < 0.6 * (right - left):
            return True
    return is_prose(page, set(items).difference(*(ruled.items for ruled in drawn)))


def _laid_out_afresh(page: ParsedPage, blocks: list[Block], drawn: list[Ruled]) -> list[Block]:
    """Keeps the tables, headings and code, and makes paragraphs of all other text, column by column."""
    kept = [(ruled.element, tuple(ruled.items)) for ruled in drawn]
    taken = {at for _, items in kept for at in items}
    for element, items in blocks:
        trusted = element.kind in ("heading", "code") or len(element.rows) > 2
        if trusted and element.place.boxes and items and taken.isdisjoint(items):
            kept.append((element, items))
            taken.update(items)
    runs = runs_of(page, (at for at, item in enumerate(page.text_items) if at not in taken and item.text.strip()))
    boxes = [*(element.place.boxes[0] for element, _ in kept), *(run.box for run in runs)]
    groups: list[list[int]] = []
    for at in in_reading_order(boxes):
        if not (groups and min(at, groups[-1][-1]) >= len(kept) and _is_next_line(boxes[groups[-1][-1]], boxes[at])):
            groups.append([])
        groups[-1].append(at)
    paragraphs = (
        _paragraph(page, [item for at in group for item in runs[at - len(kept)].items])
        for group in groups
        if group[0] >= len(kept)
    )
    return [kept[group[0]] if group[0] < len(kept) else next(paragraphs) for group in groups]


def _is_next_line(above: Box, below: Box) -> bool:
    height = above[3] - above[1]
    return -height < below[1] - above[3] < 0.8 * height and below[0] < above[2] and above[0] < below[2]


def _paragraph(page: ParsedPage, numbers: list[int]) -> Block:
    items = [page.text_items[at] for at in numbers]
    text = _SYMBOL_BULLET.sub("•", " ".join(text_of(words_of(items)).split()))
    return Element("caption" if _CAPTION.match(text) else "paragraph", text, _place(page, items)), tuple(numbers)


def _with_table(page: ParsedPage, blocks: list[Block], ruled: Ruled) -> list[Block]:
    """A drawn grid takes the place of what liteparse made of its text, unless that is a far larger table."""
    touched = [at for at, (_, items) in enumerate(blocks) if not ruled.items.isdisjoint(items)]
    if not touched or any(blocks[at][0].cells and len(blocks[at][1]) > 2 * len(ruled.items) for at in touched):
        return blocks
    above: list[Block] = []
    below: list[Block] = []
    for at in touched:
        for side, is_above in ((above, True), (below, False)):
            top = ruled.element.place.boxes[0][1] * page.height
            if rest := [n for n in blocks[at][1] if n not in ruled.items and (page.text_items[n].y < top) == is_above]:
                side.append(_paragraph(page, rest))
    later = [block for at, block in enumerate(blocks) if at > touched[0] and at not in touched]
    return [*blocks[: touched[0]], *above, (ruled.element, tuple(ruled.items)), *below, *later]


def _corners(rectangle: Any) -> Box:
    return rectangle.x, rectangle.y, rectangle.x + rectangle.width, rectangle.y + rectangle.height


def _place(page: ParsedPage, rectangles: Iterable[Any]) -> Place:
    boxes = [_corners(rectangle) for rectangle in rectangles if rectangle]
    return Place(page=page.page_num, boxes=(box_on((page.width, page.height), hull(boxes)),) if boxes else ())


def _table(page: ParsedPage, block: LayoutBlock) -> Element:
    rows = [*([block.header] if block.header else []), *(block.rows or ())]
    cells = [
        Cell(_SYMBOL_BULLET.sub("•", cell.text), row, column)
        for row, own in enumerate(rows)
        for column, cell in enumerate(own)
    ]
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
