"""XLSX, streamed through openpyxl: the values of the visible sheets, much as Excel shows them."""

import datetime
import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from lxml import etree  # type: ignore[import-untyped]
from openpyxl import load_workbook  # type: ignore[import-untyped]
from openpyxl.packaging.relationship import get_dependents, get_rels_path  # type: ignore[import-untyped]
from openpyxl.utils import range_boundaries  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]

from knowledge_pipeline.model.canonical import Cell, Element, Parsed, Place
from knowledge_pipeline.stages.parse.flow import raised, struck
from knowledge_pipeline.stages.parse.grid import sheet_elements

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_NUMBER_FORMAT = re.compile(r"([^#0?]*)([#0][#0,]*)(?:\.(0*)(#*))?([^#0?]*)")
_DIGIT_GROUPS = re.compile(r"0+(?:-0+)+")  # telephone, account and part numbers
_LAYOUT = re.compile(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|["\\]')  # of these, only a currency sign shows


def read_xlsx(data: bytes) -> Parsed:
    workbook = load_workbook(BytesIO(data), read_only=True, data_only=True, keep_links=False, rich_text=True)
    archive = ZipFile(BytesIO(data))
    elements: list[Element] = []
    for sheet in workbook.worksheets:
        if sheet.sheet_state == "visible":
            elements += sheet_elements(sheet.title, _cells(sheet, _spans(archive.read(sheet._worksheet_path))))
            drawn = _drawn_text(archive, sheet._worksheet_path)
            elements += (Element("figure", text, Place(sheet=sheet.title)) for text in drawn)
    if not workbook.sheetnames:
        raise ValueError("no sheet was found; it may be a Strict Open XML workbook")
    return Parsed(tuple(elements))


def _spans(sheet_xml: bytes) -> dict[tuple[int, int], tuple[int, int]]:
    """openpyxl does not tell the merged cells of a sheet that it streams."""
    ranges = (range_boundaries(found.decode()) for found in _MERGED.findall(sheet_xml))
    return {(top - 1, left - 1): (bottom - top + 1, right - left + 1) for left, top, right, bottom in ranges}


def _cells(sheet: Any, spans: dict[tuple[int, int], tuple[int, int]]) -> Iterator[Cell]:
    sheet.reset_dimensions()  # one styled cell far away makes the declared size enormous
    for row in sheet.iter_rows():
        for cell in row:
            if cell.value is not None:
                at = (cell.row - 1, cell.column - 1)
                yield Cell(_marked(cell), *at, *spans.get(at, (1, 1)))


def _marked(cell: Any) -> str:
    """A run of text with a font of its own takes nothing from the cell's."""
    if isinstance(cell.value, list):
        runs = ((unescape(str(run)), getattr(run, "font", None) or cell.font) for run in cell.value)
        return "".join(_in_font(text, font) for text, font in runs)
    return _in_font(_shown(cell), cell.font)


def _in_font(text: str, font: Any) -> str:
    text = raised(text) if font.vertAlign == "superscript" else text
    return struck(text) if font.strike else text


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _formatted(value, cell.number_format or "")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(unescape(value) if isinstance(value, str) else value)


def _formatted(value: float, number_format: str) -> str:
    """Percentages, decimals, thousands, leading zeros and units. Under any other format the number stays plain."""
    plain = f"{value:.15g}"
    pattern = _LAYOUT.sub(lambda found: found[1] or "", number_format.split(";")[0])
    if _DIGIT_GROUPS.fullmatch(pattern) and plain.isdigit() and len(plain) <= pattern.count("0"):
        filling = iter(plain.zfill(pattern.count("0")))
        return re.sub("0", lambda _: next(filling), pattern)
    shape = _NUMBER_FORMAT.fullmatch(pattern)
    if not shape or shape[2].endswith(","):
        return plain
    before, whole, fixed, optional, after = shape.groups("")
    number = abs(Decimal(plain)) * (100 if "%" in before + after else 1)
    number = number.quantize(Decimal(10) ** -len(fixed + optional), ROUND_HALF_UP, Context(prec=400))
    integer, _, decimals = format(number, ",f" if "," in whole else "f").partition(".")
    decimals = decimals.rstrip("0").ljust(len(fixed), "0")
    digits = integer.zfill(len(whole.replace(",", "").lstrip("#"))) + (f".{decimals}" if decimals else "")
    return f"{'-' if value < 0 else ''}{before}{digits}{after}".strip()


def _drawn_text(archive: ZipFile, part: str, kinds: tuple[str, ...] = ("drawing", "chart")) -> Iterator[str]:
    """The paragraphs of a sheet's text boxes and shapes, and the titles of its charts."""
    names = archive.namelist()
    if not kinds or get_rels_path(part) not in names:
        return
    for link in get_dependents(archive, get_rels_path(part)):
        if link.Type.endswith(f"/{kinds[0]}") and link.target in names:
            root = etree.fromstring(archive.read(link.target), etree.XMLParser(resolve_entities=False))
            etree.strip_elements(root, "{*}Fallback")
            yield from ("".join(run.text or "" for run in paragraph.iter("{*}t")) for paragraph in root.iter("{*}p"))
            yield from _drawn_text(archive, link.target, kinds[1:])
