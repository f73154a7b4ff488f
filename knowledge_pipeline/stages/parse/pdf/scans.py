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
from knowledge_pipeline.stages.parse.pdf.pages import Page, box_on, margins_of

_SETTINGS = {
    "preserve_interword_spaces": "1",
    "textord_tabfind_vertical_text": "0",  # it would take Hangul syllables above one another for a vertical line
    "thresholding_method": "2",  # Sauvola's, which keeps the text of shaded cells
    "debug_file": os.devnull,
}
_SURE = 0.75  # below this, the page is tried on its sides and upside down too
_NOISE = 0.3  # a paragraph below this is a drawing taken for letters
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


def _read(number: int, picture: Image.Image) -> tuple[int, Page | None]:
    picture = _without_rules(picture)
    with tesserocr.PyTessBaseAPI(str(ocr_folder()), "+".join(OCR_LANGUAGES), variables=_SETTINGS) as engine:
        lines = _lines(engine, picture, 0)
        for turns in (1, 3, 2):
            if _length(lines) >= _FEW_CHARACTERS and _confidence(lines) < _SURE:
                lines = max(lines, _lines(engine, picture, turns), key=_sure_characters)
    if lines and _confidence(lines) < ocr.MIN_CONFIDENCE:
        return number, None if _length(lines) >= _FEW_CHARACTERS else Page([], {})
    return number, Page(list(_paragraphs(number, lines)), margins_of([(line.text, line.box) for line in lines]))


def _without_rules(picture: Image.Image) -> Image.Image:
    """Tesseract passes over much of a table whose lines it sees."""
    pixels = np.array(picture)
    dark = pixels < 160
    for across in (True, False):
        ink, target = (dark, pixels) if across else (dark.T, pixels.T)
        long = _in_runs(ink, max(pixels.shape) // 20)
        thin = long & ~_in_runs(long.T, max(pixels.shape) // 250 + 2).T  # not a dark ground under light letters
        for shift in range(-2, 3):  # a line's blurred edges too
            target[np.roll(thin, shift, axis=0)] = 255
    return Image.fromarray(pixels)


def _in_runs(mask: np.ndarray, length: int) -> np.ndarray:
    """The pixels that belong to a run of at least `length` along their row."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    rows, starts, ends = rows[::2], edges[::2], edges[1::2]
    long, found = ends - starts >= length, np.zeros(mask.shape, bool)
    for row, start, end in zip(rows[long], starts[long], ends[long], strict=True):
        found[row, start:end] = True
    return found


def _lines(engine: "tesserocr.PyTessBaseAPI", picture: Image.Image, turns: int) -> list[_Line]:
    """In reading order, with the picture turned left so many times. The boxes are those of the picture as given."""
    turned = picture.rotate(90 * turns, expand=True)
    engine.SetImageBytes(turned.tobytes(), turned.width, turned.height, 1, turned.width)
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


def _length(lines: Iterable[_Line]) -> int:
    return sum(len(line.text) for line in lines)


def _confidence(lines: list[_Line]) -> float:
    return sum(line.confidence * len(line.text) for line in lines) / _length(lines)


def _sure_characters(lines: list[_Line]) -> int:
    return _length(line for line in lines if line.confidence >= _SURE)


def _paragraphs(number: int, lines: list[_Line]) -> Iterator[tuple[Element, tuple[int, ...]]]:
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
