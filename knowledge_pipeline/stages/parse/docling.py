"""The mapping from Docling's document model to ours, for every format that Docling reads."""

import re
from collections.abc import Callable, Iterator
from copy import replace
from typing import Any

from knowledge_pipeline.model.canonical import Cell, Element, Kind, Place, table
from knowledge_pipeline.stages.parse.flow import raised, struck

_KINDS: dict[str, Kind] = {
    "title": "heading",
    "section_header": "heading",
    "list_item": "list_item",
    "code": "code",
    "caption": "caption",
    "formula": "equation",
    "footnote": "footnote",
}
_TICKS = {"checkbox_selected": "[x] ", "checkbox_unselected": "[ ] "}
_SLIDE = re.compile(r"slide-(\d+)")


def elements_of(document: Any, locate: Callable[[Any], Place | None] = lambda _: None) -> Iterator[Element]:
    """`locate` gives the place of one of Docling's items. An item without one takes that of its container."""
    return _Mapping(document, locate).elements(document.body, Place(), 0)


def on_slide(item: Any) -> Place | None:
    group = _SLIDE.fullmatch(getattr(item, "name", None) or "")
    return Place(slide=int(group[1]) + 1) if group else None


def on_page(document: Any, item: Any) -> Place | None:
    """An item that runs over a page break is placed on the page where it begins."""
    if not (origins := getattr(item, "prov", None)):
        return None
    page = origins[0].page_no
    size = document.pages[page].size
    boxes = (own.bbox.to_top_left_origin(size.height).normalized(size) for own in origins if own.page_no == page)
    return Place(page=page, boxes=tuple((round(b.l, 4), round(b.t, 4), round(b.r, 4), round(b.b, 4)) for b in boxes))


class _Mapping:
    def __init__(self, document: Any, locate: Callable[[Any], Place | None]) -> None:
        self._document, self._locate = document, locate

    def children(self, node: Any) -> list[Any]:
        return [child for ref in node.children if self._is_wanted(child := ref.resolve(self._document))]

    def _is_wanted(self, item: Any) -> bool:
        """Running headers, hidden text and reviewers' comments are not. Footnotes and speaker notes are."""
        layer, label = str(item.content_layer.value), str(item.label.value)
        if layer == "furniture":
            first = item.children[0].resolve(self._document) if label == "inline" and item.children else item
            return bool(first.label.value == "footnote")
        if layer == "notes":
            return label != "comment_section" and str(item.parent.cref) != "#/body"
        return layer == "body" and label not in ("page_header", "page_footer")

    def elements(self, node: Any, place: Place, depth: int) -> Iterator[Element]:
        place, label, children = self._locate(node) or place, node.label.value, self.children(node)
        if label == "table":
            yield from (Element("caption", self._flat(ref.resolve(self._document)), place) for ref in node.captions)
            yield self._table(node.data, place)
            children = [child for child in children if child.label.value == "footnote"]
        elif label == "inline":
            kinds = {_KINDS.get(child.label.value, "paragraph") for child in children}
            yield self._element(node, kinds.pop() if len(kinds) == 1 else "paragraph", self._line(node), place, 0)
            children = [child for child in children if not hasattr(child, "text")]
        elif hasattr(node, "text"):
            kind, text = _KINDS.get(label, "paragraph"), self._run(node)
            if not text and children and children[0].label.value == "inline":  # its words are in formatted runs
                text = self._line(children.pop(0))
            if kind == "list_item" and text:
                depth, text = depth + 1, f"{node.marker or '-'} {text}"
            level = getattr(node, "level", 0) + 1 if kind == "heading" else depth if kind == "list_item" else 0
            yield self._element(node, kind, _TICKS.get(label, "") + text, place, level)
        elif meta := getattr(node, "meta", None):
            if description := getattr(meta, "description", None):
                yield Element("figure", description.text, place)
            if chart := getattr(meta, "tabular_chart", None):
                yield self._table(chart.chart_data, place)
        for child in children:
            yield from self.elements(child, place, depth)

    def _element(self, node: Any, kind: Kind, text: str, place: Place, level: int) -> Element:
        element = Element(kind, " ".join(text.split()) if kind == "heading" else text, place, level)
        if node.content_layer.value == "furniture":
            return replace(element, kind="footnote", level=1)
        return replace(element, kind="note") if node.content_layer.value == "notes" else element

    def _table(self, data: Any, place: Place) -> Element:
        headers = max((cell.start_row_offset_idx + 1 for cell in data.table_cells if cell.column_header), default=1)
        return table(self.cells(data), place, headers if headers < min(data.num_rows, 4) else 1)

    def cells(self, data: Any) -> list[Cell]:
        cells = {}  # some readers list a merged cell once for each position that it covers
        for cell in data.table_cells:
            at = (cell.start_row_offset_idx, cell.start_col_offset_idx)
            text = self._flat(cell.ref.resolve(self._document)) if hasattr(cell, "ref") else cell.text
            cells[at] = Cell(text, *at, max(cell.row_span, 1), max(cell.col_span, 1))
        return list(cells.values())

    def _flat(self, node: Any) -> str:
        return "\n".join(element.text for element in self.elements(node, Place(), 0))

    def _line(self, group: Any) -> str:
        """Runs carry their own spaces. Adding any would cut a word that changes its style midway."""
        runs = (child for child in self.children(group) if hasattr(child, "text"))
        return "".join(f"${run.text}$" if run.label.value == "formula" else self._run(run) for run in runs).strip()

    def _run(self, item: Any) -> str:
        text: str = item.text
        if style := item.formatting:
            text = raised(text) if style.script.value == "super" else text
            text = struck(text) if style.strikethrough else text
        return text


def sheets_of(document: Any) -> Iterator[tuple[str, list[Cell]]]:
    """The cells of each visible sheet, at their own rows and columns."""
    mapping = _Mapping(document, lambda _: None)
    for sheet in mapping.children(document.body):
        cells = []
        for item in mapping.children(sheet):
            if item.label.value == "table":
                top, left = int(item.prov[0].bbox.t), int(item.prov[0].bbox.l)
                cells += [replace(c, row=c.row + top, column=c.column + left) for c in mapping.cells(item.data)]
        yield sheet.name.removeprefix("sheet: "), sorted(cells, key=lambda cell: (cell.row, cell.column))
