"""HTML and DOCX through Docling, and the mapping from its document model to ours."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from docling.datamodel.backend_options import HTMLBackendOptions
from docling.datamodel.base_models import ConversionStatus, InputFormat
from docling.document_converter import DocumentConverter, HTMLFormatOption
from docling_core.types.doc.document import DoclingDocument
from docling_core.types.io import DocumentStream

from knowledge_pipeline.model.canonical import Cell, Element, Kind, Parsed, Place, table
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse.plain import text_of

_KINDS: dict[str, Kind] = {
    "title": "heading",
    "section_header": "heading",
    "list_item": "list_item",
    "code": "code",
    "caption": "caption",
    "formula": "equation",
    "footnote": "footnote",
}


def read_html(data: bytes) -> Parsed:
    # Without this option Docling leaves out whatever stands before the first heading.
    options = HTMLFormatOption(backend_options=HTMLBackendOptions(infer_furniture=False, add_title=False))
    converter = DocumentConverter([InputFormat.HTML], {InputFormat.HTML: options})
    # The byte-order mark outranks a charset that the page declares and no longer has.
    return _convert(converter, "page.html", text_of(data).encode("utf-8-sig"))


def read_docx(data: bytes) -> Parsed:
    return _convert(DocumentConverter([InputFormat.DOCX]), "document.docx", data)


def _convert(converter: DocumentConverter, name: str, data: bytes) -> Parsed:
    if not data.removeprefix("\ufeff".encode()).strip():
        return Parsed(())
    result = converter.convert(DocumentStream(name=name, stream=BytesIO(data)))
    if result.status != ConversionStatus.SUCCESS:
        raise ParseError("partial", "only a part of it could be read", "Open the file and save it again.")
    return Parsed(tuple(elements_of(result.document)))


def elements_of(document: DoclingDocument) -> Iterator[Element]:
    for number, (kind, text, level, grid) in enumerate(_blocks(document, document.body, 0), 1):
        place = Place(blocks=(number, number))
        yield table(grid, place) if grid else Element(kind, text, place, level)


def _blocks(document: DoclingDocument, node: Any, depth: int) -> Iterator[tuple[Kind, str, int, list[Cell]]]:
    children = [child for ref in node.children if (child := ref.resolve(document)).content_layer == "body"]
    label = node.label.value
    if label == "inline":
        yield "paragraph", _flat_text(document, node), 0, []
        return
    if label == "table":
        cells = [
            Cell(
                _flat_text(document, cell.ref.resolve(document)) if hasattr(cell, "ref") else cell.text,
                cell.start_row_offset_idx,
                cell.start_col_offset_idx,
                cell.row_span,
                cell.col_span,
            )
            for cell in node.data.table_cells
        ]
        yield from (("caption", ref.resolve(document).text, 0, []) for ref in node.captions)
        yield "table", "", 0, cells
        return
    if hasattr(node, "text"):
        kind, text = _KINDS.get(label, "paragraph"), node.text
        if not text and children and children[0].label.value == "inline":  # its words are in formatted runs
            text = _flat_text(document, children.pop(0))
        if kind == "list_item" and text:
            depth, text = depth + 1, f"{node.marker or '-'} {text}"
        yield kind, text, getattr(node, "level", 0) + 1 if kind == "heading" else depth, []
    for child in children:
        yield from _blocks(document, child, depth)


def _flat_text(document: DoclingDocument, node: Any) -> str:
    if node.label.value == "table":
        return " ".join(cell.text for *_, cells in _blocks(document, node, 0) for cell in cells)
    parts = (getattr(node, "text", ""), *(_flat_text(document, ref.resolve(document)) for ref in node.children))
    return " ".join(part.strip() for part in parts if part.strip())
