"""Reading order from geometry alone, for the pages where liteparse's own layout goes wrong."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from liteparse.types import ParsedPage

from knowledge_pipeline.model.canonical import Box, hull

_GUTTER = 0.012  # of the page's width
_PROSE_WIDTH = 0.25  # of the page's width: few cells of a table have lines as long


class Run(NamedTuple):
    """Text items that follow one another closely on one line. The box is in fractions of the page."""

    box: Box
    items: tuple[int, ...]


def runs_of(page: ParsedPage, items: Iterable[int]) -> list[Run]:
    runs: list[Run] = []
    for at in sorted(items, key=lambda at: page.text_items[at].x):
        item = page.text_items[at]
        box = share_of(page, item.x, item.y, item.width, item.height)
        reach = item.height / page.width
        for number, run in enumerate(runs):
            if box[0] - run.box[2] < reach and _share_a_line(run.box, box):
                runs[number] = Run(hull((run.box, box)), (*run.items, at))
                break
        else:
            runs.append(Run(box, (at,)))
    return runs


def share_of(page: ParsedPage, x: float, y: float, width: float, height: float) -> Box:
    return x / page.width, y / page.height, (x + width) / page.width, (y + height) / page.height


def _share_a_line(a: Box, b: Box) -> bool:
    return min(a[3], b[3]) - max(a[1], b[1]) > min(a[3] - a[1], b[3] - b[1]) / 2


def is_prose(page: ParsedPage, items: Iterable[int]) -> bool:
    """Whether what liteparse calls a table is nearly all long lines, with no column of short labels beside them."""
    runs = runs_of(page, items)
    long = [run for run in runs if run.box[2] - run.box[0] >= _PROSE_WIDTH]
    return len(long) >= 3 and len(long) >= 0.6 * len(runs)


def in_reading_order(boxes: Sequence[Box], among: list[int] | None = None) -> list[int]:
    """Columns from left to right, and bands from the top where something reaches across the columns."""
    among = list(range(len(boxes))) if among is None else among
    parts = _apart(boxes, among, 0, _GUTTER)
    if len(parts) == 1:
        parts = []
        for band in _apart(boxes, among, 1, 0):
            # Two columns may both have a gap at one height. They go on below it.
            if parts and _columns(boxes, parts[-1]) > 1 and _columns(boxes, parts[-1] + band) > 1:
                parts[-1] += band
            else:
                parts.append(band)
    if len(parts) <= 1:
        return sorted(among, key=lambda at: (boxes[at][1], boxes[at][0]))
    return [at for part in parts for at in in_reading_order(boxes, part)]


def _columns(boxes: Sequence[Box], among: list[int]) -> int:
    return len(_apart(boxes, among, 0, _GUTTER))


def _apart(boxes: Sequence[Box], among: list[int], axis: int, gap: float) -> list[list[int]]:
    """The groups that clear gaps along one axis leave."""
    groups: list[list[int]] = []
    end = 0.0
    for at in sorted(among, key=lambda at: boxes[at][axis]):
        if not groups or boxes[at][axis] - end > gap:
            groups.append([])
        groups[-1].append(at)
        end = max(end, boxes[at][axis + 2])
    return groups
