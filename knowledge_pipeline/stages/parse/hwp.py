"""Hancom Office's HWP 5 and HWPX, through dochan."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dochan import Dochan  # type: ignore[import-untyped]

from knowledge_pipeline.model.canonical import Cell, Element, Parsed, Place, table
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse import limits
from knowledge_pipeline.stages.parse.flow import counted, raised, struck

_UNPLACED = Place()


def read_hwp(data: bytes) -> Parsed:
    if data.startswith(b"HWP Document File V3"):
        raise ParseError("malformed", "it is in the format of Hangul 97", "Open it and save it as HWPX.")
    with TemporaryDirectory() as folder:  # dochan reads only from a path
        file = Path(folder, "document.hwp" if data.startswith(limits.OLE) else "document.hwpx")
        file.write_bytes(data)
        try:
            document = Dochan(str(file), revision_mode="final").doc
        except ValueError:  # it could not even tell the format
            raise (limits.truncated() if data.startswith(limits.OLE) else ValueError("it is no HWP file")) from None
    if header := document.file_header:
        if header.is_drm:
            raise limits.drm_wrapped()
        if header.is_encrypted:
            raise limits.encrypted()
    if errors := [error for error in document.errors if error.startswith("ERR")]:
        raise limits.partial(errors[0].removeprefix("ERR: ")[:200])
    return counted(element for section in document.sections for element in _elements(section.elements))


def _elements(blocks: Iterable[Any]) -> Iterator[Element]:
    """Running headers and reviewers' comments are passed over."""
    for block in blocks:
        match type(block).__name__:
            case "Paragraph":
                text = "".join(map(_run, block.runs)).strip()
                yield Element("heading" if block.heading_level else "paragraph", text, _UNPLACED, block.heading_level)
            case "Equation":
                yield Element("equation", block.latex, _UNPLACED)
            case "Footnote" if block.type != "comment":
                mark = f"[{block.number}] " if block.number else ""
                if text := _text(block.paragraphs).strip():
                    yield Element("footnote", mark + text, _UNPLACED)
            case "Image":
                yield Element("caption", _text(block.caption), _UNPLACED)
            case "Table":
                yield Element("caption", _text(block.caption), _UNPLACED)
                yield from _table(block.rows)


def _table(rows: list[list[Any]]) -> Iterator[Element]:
    placed = [(r, c, cell) for r, row in enumerate(rows) for c, cell in enumerate(row) if not cell.is_merged_away]
    if len(placed) == 1:  # a frame around ordinary text
        yield from _elements(placed[0][2].paragraphs)
    else:
        cells = [Cell(_text(cell.paragraphs), r, c, cell.row_span, cell.col_span) for r, c, cell in placed]
        yield table(cells, _UNPLACED)


def _text(blocks: Iterable[Any]) -> str:
    return "\n".join(element.text for element in _elements(blocks) if element.text)


def _run(run: Any) -> str:
    text: str = raised(run.text) if run.superscript else run.text
    return struck(text) if run.strikeout else text
