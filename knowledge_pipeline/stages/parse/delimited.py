"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import islice

from knowledge_pipeline.model.canonical import Cell, Parsed, Place
from knowledge_pipeline.stages.parse.flow import text_of
from knowledge_pipeline.stages.parse.grid import rows_of, titled_table

_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"  # normalized text has none
_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?$', re.MULTILINE)
_SAMPLE_ROWS = 200


def read_csv(data: bytes) -> Parsed:
    text = text_of(data)
    csv.field_size_limit(2**31 - 1)
    hint = _EXCEL_HINT.match(text)
    text = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else _delimiter(text)
    lines: list[Place] = []

    def cells() -> Iterator[Cell]:
        reader, end = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True), 0
        for row, values in enumerate(reader):
            lines.append(Place(lines=(end + 1, end := reader.line_num)))
            yield from (Cell(value, row, column) for column, value in enumerate(values))

    return Parsed(tuple(titled_table(rows_of(cells()), lambda row: lines[row[0].row])))


def _delimiter(text: str) -> str:
    """The one that gives the most rows the same width. `csv.Sniffer` cuts a one-column file at some letter."""

    def fit(delimiter: str) -> tuple[float, int]:
        rows = islice(csv.reader(StringIO(text[:1_000_000]), delimiter=delimiter, skipinitialspace=True), _SAMPLE_ROWS)
        widths = [len(row) for row in rows if row]
        wide = Counter(width for width in widths if width > 1)
        if not wide or (widths[0] == 1 and (wide.total() < 2 or 2 * wide.total() <= len(widths))):
            return 0, 0
        width, count = wide.most_common(1)[0]
        return count / len(widths), width

    best = max(_DELIMITERS, key=fit)
    return best if fit(best)[0] else _NO_DELIMITER
