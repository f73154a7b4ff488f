"""Tables whose cells are drawn: the grid that a page's lines make, with its merged cells."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from itertools import pairwise
from typing import NamedTuple

from liteparse.types import ParsedPage, TextItem, VectorGraphics

from knowledge_pipeline.model.canonical import Box, Cell, Element, Place, table
from knowledge_pipeline.stages.parse.pdf.pages import box_on

_SNAP = 3.0  # points: lines this close are one line, and ends this close meet
_MAX_RULES = 600  # more than this on a page is a drawing
_FIGURE = re.compile(r"[^\w]*\d[\d\W]*|[-–:.]+")


class _Rule(NamedTuple):
    at: float
    start: float
    end: float


class Word(NamedTuple):
    x: float  # of its centre
    y: float
    width: float
    height: float
    text: str


class Ruled(NamedTuple):
    element: Element
    items: frozenset[int]


def ruled_tables(page: ParsedPage) -> Iterator[Ruled]:
    if not page.vector_graphics:
        return
    across, down = _rules(page.vector_graphics)
    if len(across) + len(down) > _MAX_RULES:
        return
    taken: set[int] = set()
    for grid in sorted(_grids(across, down), key=lambda grid: len(grid.xs) * len(grid.ys), reverse=True):
        items = items_in(page, (grid.xs[0], grid.ys[0], grid.xs[-1], grid.ys[-1])) - taken
        if element := grid.table(page, words_of(page.text_items[at] for at in sorted(items))):
            taken |= items
            yield Ruled(element, items)


def items_in(page: ParsedPage, area: Box) -> frozenset[int]:
    left, top, right, bottom = area
    return frozenset(
        at
        for at, item in enumerate(page.text_items)
        if top <= item.y + item.height / 2 <= bottom and left <= item.x + item.width / 2 <= right
    )


def words_of(items: Iterable[TextItem]) -> list[Word]:
    words = []
    for item in items:
        whole = "".join(word.text for word in item.words) != "".join(item.text.split())
        for part in [item] if whole or item.rotation else item.words:
            words.append(Word(part.x + part.width / 2, item.y + item.height / 2, part.width, item.height, part.text))
    return [word for word in words if word.text.strip()]


def lines_of(words: Iterable[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.y):
        if not lines or word.y - lines[-1][0].y > 0.5 * max(word.height, lines[-1][0].height):
            lines.append([])
        lines[-1].append(word)
    return [sorted(line) for line in lines]


def text_of(words: Iterable[Word]) -> str:
    def joined(line: list[Word]) -> str:
        return line[0].text + "".join(" " * (_gap(a, b) > 0.1 * b.height) + b.text for a, b in pairwise(line))

    return "\n".join(map(joined, lines_of(words)))


def _gap(left: Word, right: Word) -> float:
    return right.x - left.x - (left.width + right.width) / 2


def _rules(graphics: VectorGraphics) -> tuple[list[_Rule], list[_Rule]]:
    """Strokes and thin filled bars. The edges of a shaded area are none: Word shades each line of a cell apart."""
    bars = [(line.x1, line.y1, line.x2, line.y2) for line in graphics.lines if line.stroke]
    bars += [(x, y, x + w, y + h) for x, y, w, h in (s.bbox for s in graphics.shapes) if min(w, h) <= _SNAP]
    across, down = [], []
    for x1, y1, x2, y2 in bars:
        if abs(x2 - x1) > abs(y2 - y1):
            across.append(_Rule((y1 + y2) / 2, min(x1, x2), max(x1, x2)))
        else:
            down.append(_Rule((x1 + x2) / 2, min(y1, y2), max(y1, y2)))
    return _joined(across), _joined(down)


def _joined(rules: list[_Rule]) -> list[_Rule]:
    tracks: list[list[_Rule]] = []
    for rule in sorted(rules):
        if not tracks or rule.at - tracks[-1][0].at > _SNAP:
            tracks.append([])
        tracks[-1].append(rule)
    joined: list[_Rule] = []
    for track in tracks:
        at = track[0].at
        for _, start, end in sorted(track, key=lambda rule: rule.start):
            if joined and joined[-1].at == at and start - joined[-1].end <= _SNAP:
                joined[-1] = _Rule(at, joined[-1].start, max(end, joined[-1].end))
            else:
                joined.append(_Rule(at, start, end))
    return [rule for rule in joined if rule.end - rule.start > 2 * _SNAP]


def _reaches(rule: _Rule, crossing: _Rule) -> bool:
    return rule.start - _SNAP <= crossing.at <= rule.end + _SNAP


def _grids(across: list[_Rule], down: list[_Rule]) -> Iterator[_Grid]:
    """Each set of lines that touch one another."""
    groups: list[tuple[set[_Rule], set[_Rule]]] = []
    for post in down:
        met = {rail for rail in across if _reaches(rail, post) and _reaches(post, rail)}
        posts = {post}
        for group in [group for group in groups if not met.isdisjoint(group[0])]:
            groups.remove(group)
            met, posts = met | group[0], posts | group[1]
        if met:
            groups.append((met, posts))
    return (_Grid(rails, posts) for rails, posts in groups)


def _edges(rules: set[_Rule], crossing: set[_Rule]) -> list[float]:
    """Where the lines stand. A table that is open at a side ends where the crossing lines do."""
    edges = sorted({rule.at for rule in rules})
    low, high = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    return [low] * (low < edges[0] - 2 * _SNAP) + edges + [high] * (high > edges[-1] + 2 * _SNAP)


def _is_drawn(rules: Sequence[_Rule], start: float, end: float) -> bool:
    return any(rule.start <= (start + end) / 2 <= rule.end for rule in rules)


class _Grid:
    def __init__(self, across: set[_Rule], down: set[_Rule]) -> None:
        self.xs, self.ys = _edges(down, across), _edges(across, down)
        self._across: dict[float, list[_Rule]] = defaultdict(list)
        self._down: dict[float, list[_Rule]] = defaultdict(list)
        for rules, by_place in ((across, self._across), (down, self._down)):
            for rule in rules:
                by_place[rule.at].append(rule)

    def table(self, page: ParsedPage, words: list[Word]) -> Element | None:
        """None for a frame, a chart or a diagram: few of their boxes hold text side by side."""
        if len(self.xs) < 3 or len(self.ys) < 2 or not words:
            return None
        self._part_rows(words)
        slots = self._by_slot(words)
        owners = self._cells(slots)
        held: dict[Cell, list[Word]] = defaultdict(list)
        for slot, own in slots.items():
            held[owners[slot]] += own
        rows = Counter(cell.row for cell in held)
        if sum(count > 1 for count in rows.values()) < 2 or 5 * len(held) < len(set(owners.values())):
            return None

        def place(top: float, bottom: float) -> Place:
            box = box_on((page.width, page.height), (self.xs[0], top, self.xs[-1], bottom))
            return Place(page=page.page_num, boxes=(box,))

        cells = [replace(cell, text=text_of(held[cell])) for cell in sorted(held, key=lambda c: (c.row, c.column))]
        deepest = max(cell.row_span for cell in cells if cell.row == cells[0].row)
        whole = place(self.ys[0], self.ys[-1])
        return table(cells, whole, min(deepest, 3), lambda row: place(self.ys[row], self.ys[row + 1]))

    def _by_slot(self, words: list[Word]) -> dict[tuple[int, int], list[Word]]:
        slots = defaultdict(list)
        for word in words:
            row, column = bisect(self.ys, word.y, 1, len(self.ys) - 1), bisect(self.xs, word.x, 1, len(self.xs) - 1)
            slots[row - 1, column - 1].append(word)
        return slots

    def _part_rows(self, words: list[Word]) -> None:
        """Rows often have no line between them: rows of figures, or a run of lines that each fill every column."""
        for top, bottom in list(pairwise(self.ys)):
            lines = lines_of(word for word in words if top <= word.y < bottom)
            starts = [at for at, line in enumerate(lines) if self._is_figures(line)]
            if len(lines) >= 4 and all(len(self._by_slot(line)) == len(self.xs) - 1 >= 3 for line in lines):
                starts = list(range(len(lines)))
            if len(starts) < 2 or 2 * len(starts) < len(lines):
                continue
            for at in starts[1:]:
                y = (lines[at - 1][0].y + lines[at][0].y) / 2
                self.ys.insert(bisect(self.ys, y), y)
                self._across[y].append(_Rule(y, self.xs[0], self.xs[-1]))

    def _is_figures(self, line: list[Word]) -> bool:
        cells = [text_of(own) for own in self._by_slot(line).values()]
        return len(cells) > 1 and 2 * sum(bool(_FIGURE.fullmatch(text)) for text in cells) >= len(cells)

    def _cells(self, slots: dict[tuple[int, int], list[Word]]) -> dict[tuple[int, int], Cell]:
        """The cell that each slot of the grid belongs to. A cell reaches right and down to the next line."""
        owners: dict[tuple[int, int], Cell] = {}
        rows, columns = len(self.ys) - 1, len(self.xs) - 1
        for row in range(rows):
            for column in range(columns):
                if (row, column) in owners:
                    continue
                right, bottom = column + 1, row + 1
                while right < columns and (row, right) not in owners and not self._wall(slots, row, right):
                    right += 1
                while bottom < rows and not self._floor(slots, row, bottom, column, right):
                    bottom += 1
                cell = Cell("", row, column, bottom - row, right - column)
                owners.update({(r, c): cell for r in range(row, bottom) for c in range(column, right)})
        return owners

    def _wall(self, slots: dict[tuple[int, int], list[Word]], row: int, column: int) -> bool:
        """Whether a line, or a clear gap between two texts, stands at the left of a slot."""
        if _is_drawn(self._down[self.xs[column]], self.ys[row], self.ys[row + 1]):
            return True
        left, right = slots.get((row, column - 1)), slots.get((row, column))
        return bool(left and right and _gap(max(left), min(right)) > min(right).height)

    def _floor(self, slots: dict[tuple[int, int], list[Word]], top: int, row: int, left: int, right: int) -> bool:
        """Whether a line stands above a row, between two columns."""
        rules = self._across[self.ys[row]]
        if any(_is_drawn(rules, a, b) for a, b in pairwise(self.xs[left : right + 1])):
            return True
        return any(self._wall(slots, row, column) for column in range(left + 1, right))
