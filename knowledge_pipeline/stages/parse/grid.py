"""Turns the filled cells of a sheet or a delimited file into titles and tables."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from knowledge_pipeline.model.canonical import Cell, Element, Place, table
from knowledge_pipeline.stages.parse.limits import MAX_CELLS, too_large

type Row = list[Cell]
_MAX_LABEL = 40  # characters: a single column that begins with more is prose
_FIGURE = re.compile(r"\W{0,2}\d")


def rows_of(cells: Iterable[Cell]) -> list[Row]:
    """The cells must come row by row. Blank ones are dropped."""
    rows, count = [], 0
    for _, row in groupby((cell for cell in cells if cell.text.strip()), key=lambda cell: cell.row):
        rows.append(list(row))
        if (count := count + len(rows[-1])) > MAX_CELLS:
            raise too_large(f"{MAX_CELLS:,} cells in one table")
    return rows


def titled_table(rows: list[Row], place_of: Callable[[Row], Place]) -> Iterator[Element]:
    """Lone cells above a wider table are its titles, not its header."""
    start = next((at for at, row in enumerate(rows) if len(row) > 1), 0)
    for row in rows[:start]:
        yield Element("paragraph", row[0].text.strip(), place_of(row))
    if body := rows[start:]:
        cells = [cell for row in body for cell in row]
        left, right = min(c.column for c in cells), max(c.column + c.column_span for c in cells)
        places = {row[0].row: place_of([Cell("", row[0].row, left, 1, right - left)]) for row in body}
        whole = places[body[0][0].row].through(places[body[-1][0].row])
        # A header cell that spans columns has their own names under it.
        headers = 2 if len(body) > 2 and any(cell.column_span > 1 for cell in body[0]) else 1
        yield table(cells, whole, headers, places.__getitem__)


def sheet_elements(name: str, cells: Iterable[Cell]) -> Iterator[Element]:
    """A blank row ends a table, unless the figures go on after it in the same columns."""
    from openpyxl.utils import get_column_letter  # type: ignore[import-untyped]

    def place_of(row: Row) -> Place:
        first = f"{get_column_letter(min(cell.column for cell in row) + 1)}{row[0].row + 1}"
        right, bottom = max(c.column + c.column_span for c in row), max(c.row + c.row_span for c in row)
        last = f"{get_column_letter(right)}{bottom}"
        return Place(sheet=name, cells=first if first == last else f"{first}:{last}")

    blocks: list[list[Row]] = []
    end = -1
    for row in rows_of(cells):
        if not blocks or (row[0].row > end and not _goes_on(blocks[-1][-1], row)):
            blocks.append([])
        blocks[-1].append(row)
        end = max(end, *(cell.row + cell.row_span for cell in row))
    if blocks:
        yield Element("heading", name, Place(sheet=name), level=1)
    for block in blocks:
        if all(len(row) == 1 for row in block) and (len(block) == 1 or len(block[0][0].text) > _MAX_LABEL):
            yield from (Element("paragraph", row[0].text.strip(), place_of(row)) for row in block)
        else:
            yield from titled_table(block, place_of)


def _goes_on(above: Row, below: Row) -> bool:
    upper, lower = ({cell.column: bool(_FIGURE.match(cell.text)) for cell in row} for row in (above, below))
    return upper == lower and any(upper.values())
