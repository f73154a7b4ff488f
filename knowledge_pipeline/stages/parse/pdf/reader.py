"""PDF through liteparse, with OCR for the pages whose text is a picture or has no usable character map."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import liteparse
from liteparse.types import ParsedPage

from knowledge_pipeline.model.canonical import Element, Parsed, Place
from knowledge_pipeline.model.text import garbled_share
from knowledge_pipeline.stages.parse import limits, ocr
from knowledge_pipeline.stages.parse.pdf.blocks import Page, join_broken, read_page
from knowledge_pipeline.stages.parse.pdf.running import without_running_text

_BATCH_PAGES = 100  # liteparse's account of a page is far larger than ours
_LITTLE_TEXT = 100  # characters: a scanner's stamp or a page number, on a page that is otherwise a picture
_OPTIONS: dict[str, Any] = {
    "quiet": True,
    "max_pages": limits.MAX_PAGES,
    "extract_blocks": True,
    "extract_links": False,
    "keep_headers_footers": True,  # liteparse also takes body text near the edge for a footer
    "preserve_very_small_text": True,
}


def read_pdf(data: bytes) -> Parsed:
    try:
        pages, pictured = _native_pages(data)
    except liteparse.ParseError as error:
        if "password" in str(error).lower():
            raise limits.encrypted() from None
        if "security" in str(error).lower():
            raise limits.drm_wrapped() from None
        raise
    options = ocr.options(len(pictured)) if pictured else None
    unread = set(pictured)
    for page in _recognized(data, pictured, options) if options else ():
        scores = [item.confidence for item in page.text_items if item.confidence is not None]
        if not _is_garbled(page) and (not scores or fmean(scores) >= ocr.MIN_CONFIDENCE):
            pages[page.page_num] = read_page(page)
            unread.remove(page.page_num)
    if 2 * len(unread) > len(pages):
        raise ocr.illegible() if options else ocr.missing()
    for number in unread:
        pages[number].blocks.append((Element("unread", "", Place(page=number)), ()))
    return Parsed(tuple(join_broken(without_running_text(list(pages.values())))))


def _native_pages(data: bytes) -> tuple[dict[int, Page], list[int]]:
    """Each page as its text layer gives it, and the numbers of those that need OCR."""
    parser = liteparse.LiteParse(
        ocr_enabled=False, include_complexity=True, extract_vector_graphics=True, emit_word_boxes=True, **_OPTIONS
    )
    pages, pictured = {}, []
    for batch in parser.parse_batches(data, _BATCH_PAGES):
        if batch.total_pages > limits.MAX_PAGES:
            raise limits.too_large(f"{limits.MAX_PAGES:,} pages")
        if len(batch.result.pages) != batch.end_page - batch.start_page + 1:
            raise limits.partial(f"a page from {batch.start_page} to {batch.end_page} is damaged")
        for page in batch.result.pages:
            garbled = _is_garbled(page)
            pages[page.page_num] = Page([], {}) if garbled else read_page(page)
            if garbled or _is_picture(page):
                pictured.append(page.page_num)
    return pages, pictured


def _is_garbled(page: ParsedPage) -> bool:
    text = "".join("".join(item.text for item in page.text_items).split())
    signs = page.complexity
    return garbled_share(text) > 0.3 or bool(signs and signs.is_garbled and 2 * signs.text_length < len(text))


def _is_picture(page: ParsedPage) -> bool:
    if not (signs := page.complexity) or signs.text_length >= _LITTLE_TEXT:
        return False
    if signs.full_page_image or signs.image_coverage > (0.4 if signs.text_length else 0.02):
        return True
    shapes = page.vector_graphics.shapes if page.vector_graphics else []
    return not signs.text_length and any(shape.has_curve for shape in shapes)  # letters drawn as outlines


def _recognized(data: bytes, numbers: list[int], options: dict[str, Any]) -> Iterator[ParsedPage]:
    for start in range(0, len(numbers), ocr.QUICK_PAGES):
        wanted = ",".join(map(str, numbers[start : start + ocr.QUICK_PAGES]))
        yield from liteparse.LiteParse(target_pages=wanted, **options, **_OPTIONS).parse(data).pages
