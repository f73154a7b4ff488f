"""Reads the picture of a page with Tesseract.

liteparse's own OCR is not used: it parts Korean words into syllables and takes justified prose for tables.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from statistics import median
from typing import NamedTuple

import numpy as np
import tesserocr  # type: ignore[import-untyped]
from PIL import Image

from knowledge_pipeline.model.canonical import Box, Element, Place, hull
from knowledge_pipeline.model.formats import OCR_LANGUAGES, ocr_folder
from knowledge_pipeline.stages.parse import ocr
from knowledge_pipeline.stages.parse.pdf.pages import Block, Page, box_on, margins_of

_SETTINGS = {
    "preserve_interword_spaces": "1",
    "textord_tabfind_vertical_text": "0",  # it would take Hangul syllables above one another for a vertical line
    "thresholding_method": "2",  # Sauvola's, which keeps the text of shaded cells
    "debug_file": os.devnull,
}
_SURE = 0.75  # below this, the page is tried on its sides and upside down too
_NOISE = 0.3  # a paragraph below this is a drawing taken for letters
_INK = 140  # grey levels below this
_FEW_CHARACTERS = 40  # so little doubtful text is a picture's texture, not a page that was missed
_HYPHENATION = re.compile(r"(?<=[a-z])-\n(?=[a-z])")
_TITLE = re.compile(r"[\d. ]*[A-Z가-힣](?:[^\W\d]|[ ,'-]){3,60}")
_HEADING_SIZE = 1.35  # times the height of an ordinary line


class _Line(NamedTuple):
    paragraph: int
    text: str
    box: Box
    size: float
    confidence: float


def recognize(pictures: Iterable[tuple[int, Image.Image]]) -> Iterator[tuple[int, Page | None]]:
    """Each numbered greyscale picture as a page, or None if it is illegible. Few are held in memory at once."""
    threads = ocr.THREADS.get() or 1
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[tuple[int, Page | None]]] = deque()
        for number, picture in pictures:
            waiting.append(pool.submit(_read, number, picture))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def is_paper(picture: Image.Image) -> bool:
    """Whether most of it is one light ground, as under print."""
    levels = picture.histogram()
    ground = max(range(_INK, 256), key=levels.__getitem__)
    return 2 * sum(levels[ground - 25 : ground + 25]) > sum(levels)


def _read(number: int, picture: Image.Image) -> tuple[int, Page | None]:
    picture = _without_rules(picture)
    with tesserocr.PyTessBaseAPI(str(ocr_folder()), "+".join(OCR_LANGUAGES), variables=_SETTINGS) as engine:
        lines = _lines(engine, picture, 0)
        ink = np.asarray(picture) < _INK
        if ink.any() and is_paper(picture):  # a photograph is not worth more tries
            if _missed(ink, lines) > 0.25:
                lines = max(lines, _lines(engine, picture, 0, as_one_block=True), key=_sure_characters)
            for turns in (1, 3, 2):
                if not lines or _confidence(lines) < _SURE:
                    lines = max(lines, _lines(engine, picture, turns), key=_sure_characters)
    if lines and _confidence(lines) < ocr.MIN_CONFIDENCE:
        return number, None if _length(lines) >= _FEW_CHARACTERS else Page([], {})
    return number, Page(list(_paragraphs(number, lines)), margins_of([(line.text, line.box) for line in lines]))


def _missed(ink: np.ndarray, lines: list[_Line]) -> float:
    """The share of the ink that lies in no line that was read well: Tesseract may take a sparse table for a drawing."""
    left_over, (height, width) = ink.copy(), ink.shape
    for left, top, right, bottom in (line.box for line in lines if line.confidence >= _SURE):
        left_over[int(top * height) : int(bottom * height) + 1, int(left * width) : int(right * width) + 1] = False
    return float(left_over.sum() / ink.sum())


def _without_rules(picture: Image.Image) -> Image.Image:
    """Tesseract passes over much of a table whose lines it sees."""
    pixels = np.array(picture)
    dark = pixels < _INK
    for across in (True, False):
        ink, target = (dark, pixels) if across else (dark.T, pixels.T)
        long = _in_runs(ink, max(pixels.shape) // 20)
        thin = long & ~_in_runs(long.T, max(pixels.shape) // 250 + 2).T  # not a dark ground under light letters
        rows, columns = np.nonzero(thin)
        ground = np.maximum(*(target[np.clip(rows + away, 0, len(target) - 1), columns] for away in (-8, 8)))
        for shift in range(-2, 3):  # a line's blurred edges too
            target[np.clip(rows + shift, 0, len(target) - 1), columns] = ground
    return Image.fromarray(pixels)


def _in_runs(mask: np.ndarray, length: int) -> np.ndarray:
    """The pixels that belong to a run of at least `length` along their row."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    rows, starts, ends = rows[::2], edges[::2], edges[1::2]
    long, found = ends - starts >= length, np.zeros(mask.shape, bool)
    for row, start, end in zip(rows[long], starts[long], ends[long], strict=True):
        found[row, start:end] = True
    return found


def _lines(
    engine: tesserocr.PyTessBaseAPI, picture: Image.Image, turns: int, as_one_block: bool = False
) -> list[_Line]:
    """In reading order, with the picture turned left so many times. The boxes are those of the picture as given."""
    turned = picture.rotate(90 * turns, expand=True)
    pixels = (turned.tobytes(), turned.width, turned.height, 1, turned.width)
    engine.SetPageSegMode(tesserocr.PSM.AUTO)
    engine.SetImageBytes(*pixels)
    if not _has_columns(engine, turned.width):  # looking for columns, Tesseract cuts up and drops lines of Hangul
        engine.SetPageSegMode(tesserocr.PSM.SINGLE_BLOCK if as_one_block else tesserocr.PSM.SINGLE_COLUMN)
        engine.SetImageBytes(*pixels)
    # Only the page's text has true spaces. A line's own has one between Korean syllables.
    spaced = {"".join(line.split()): " ".join(line.split()) for line in engine.GetUTF8Text().split("\n")}
    lines, paragraph, level = [], 0, tesserocr.RIL.TEXTLINE
    for found in tesserocr.iterate_level(cursor, level) if (cursor := engine.GetIterator()) else ():
        paragraph += found.IsAtBeginningOf(tesserocr.RIL.PARA)
        if not found.Empty(level) and (words := found.GetUTF8Text(level).split()):
            text = spaced.get("".join(words), " ".join(words))
            left, top, right, bottom = corners = found.BoundingBox(level)
            box = box_on(turned.size, corners)
            for _ in range(turns):
                box = box_on((1, 1), (1 - box[3], box[0], 1 - box[1], box[2]))
            if right - left > (bottom - top) / 3:
                lines.append(_Line(paragraph, text, box, bottom - top, found.Confidence(level) / 100))
            else:  # Tesseract reads a page on its side as upright columns, in no useful order
                lines.append(_Line(paragraph, text, box, right - left, 0))
    return lines


def _has_columns(engine: tesserocr.PyTessBaseAPI, width: int) -> bool:
    level, layout = tesserocr.RIL.TEXTLINE, engine.AnalyseLayout()
    boxes = [found.BoundingBox(level) for found in tesserocr.iterate_level(layout, level)] if layout else []
    wide = [box for box in boxes if box and box[2] - box[0] > width / 8]
    beside = sum(any(a[2] < b[0] and a[1] < b[3] and b[1] < a[3] for b in wide) for a in wide)
    return beside >= max(3, len(wide) / 8)


def _length(lines: Iterable[_Line]) -> int:
    return sum(len(line.text) for line in lines)


def _confidence(lines: list[_Line]) -> float:
    return sum(line.confidence * len(line.text) for line in lines) / _length(lines)


def _sure_characters(lines: list[_Line]) -> int:
    return _length(line for line in lines if line.confidence >= _SURE)


def _paragraphs(number: int, lines: list[_Line]) -> Iterator[Block]:
    ordinary = median(line.size for line in lines) if lines else 0
    for _, run in groupby(range(len(lines)), key=lambda at: lines[at].paragraph):
        items = tuple(run)
        own = [lines[at] for at in items]
        text, confidence = _HYPHENATION.sub("", "\n".join(line.text for line in own)), round(_confidence(own), 2)
        place = Place(page=number, boxes=(hull(line.box for line in own),))
        if _TITLE.fullmatch(text) and confidence >= 0.9 and own[0].size > _HEADING_SIZE * ordinary:
            yield Element("heading", text, place, level=1, confidence=confidence), items
        elif confidence >= _NOISE:
            yield Element("paragraph", text, place, confidence=confidence), items
