"""Cell-adjacency F1 of the PDF reader on the ICDAR 2013 table competition: `python -m benchmarks tables DATA`.

A relation is a filled cell and its nearest filled neighbour to the right or below, compared by their text without
white space. Every table that the reader finds counts, so a missed or an invented table costs too. Precision and
recall are averaged over documents.
"""

import argparse
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from unittest.mock import patch
from xml.etree import ElementTree

from knowledge_pipeline.model.canonical import Cell
from knowledge_pipeline.stages.parse.worker import parse_bytes

Relations = Counter[tuple[str, str, str]]


def relations(tables: Iterable[Iterable[Cell]]) -> Relations:
    found: Relations = Counter()
    for cells in tables:
        slots = {
            (row, column): cell
            for cell in cells
            if cell.text.strip()
            for row in range(cell.row, cell.row + cell.row_span)
            for column in range(cell.column, cell.column + cell.column_span)
        }
        for direction, axis in (("right", 0), ("below", 1)):
            ordered = sorted(slots, key=lambda slot: (slot[axis], slot[1 - axis]))
            pairs = {(slots[a], slots[b]) for a, b in pairwise(ordered) if a[axis] == b[axis] and slots[a] != slots[b]}
            found.update((_bare(a.text), _bare(b.text), direction) for a, b in pairs)
    return found


def _bare(text: str) -> str:
    # The reader writes typographic quotes and dashes as ASCII, and the labels do not.
    return "".join(unicodedata.normalize("NFKC", text).translate(str.maketrans("‘’“”–—−", "''\"\"---")).split())


def labelled(file: Path) -> Iterator[list[Cell]]:
    for region in ElementTree.parse(file).iter("region"):
        cells = []
        for cell in region.iter("cell"):
            row, column = int(cell.attrib["start-row"]), int(cell.attrib["start-col"])
            bottom, right = int(cell.get("end-row", row)), int(cell.get("end-col", column))
            cells.append(Cell(cell.findtext("content", ""), row, column, bottom - row + 1, right - column + 1))
        yield cells


def compare(pdf: Path) -> tuple[Relations, Relations]:
    elements = parse_bytes(pdf.read_bytes(), "pdf").elements
    return relations(e.cells for e in elements), relations(labelled(pdf.with_name(f"{pdf.stem}-str.xml")))


def row(name: str, files: list[Path]) -> str:
    pairs = [compare(file) for file in files]
    precision = fmean((found & true).total() / max(found.total(), 1) for found, true in pairs)
    recall = fmean((found & true).total() / true.total() for found, true in pairs)
    f1 = 2 * precision * recall / (precision + recall or 1)
    return f"| {name} | {len(files)} | {precision:.3f} | {recall:.3f} | {f1:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tables/")
    parser.add_argument("--size", type=int, help="at most so many documents")
    arguments = parser.parse_args()
    files = sorted((arguments.data / "tables").glob("*.pdf"))[: arguments.size]
    if not files:
        parser.error(f"{arguments.data / 'tables'} holds no PDF file")
    print("| Reader | Documents | Precision | Recall | F1 |\n|---|---|---|---|---|")
    print(row("default", files))
    with patch("knowledge_pipeline.stages.parse.pdf.blocks.ruled_tables", lambda page: ()):
        print(row("without reading drawn lines", files))


if __name__ == "__main__":
    main()
