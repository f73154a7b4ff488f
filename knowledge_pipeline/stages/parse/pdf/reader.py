"""PDF through liteparse, with OCR for the pages whose text is a picture or has no usable character map."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import liteparse
from liteparse.types import ParsedPage

from knowledge_pipeline.model.canonical import Parsed
from knowledge_pipeline.model.text import garbled_share
from knowledge_pipeline.stages.parse import limits, ocr
from knowledge_pipeline.stages.parse.pdf.blocks import read_page
from knowledge_pipeline.stages.parse.pdf.pages import Page, assemble

if TYPE_CHECKING:
    from PIL.Image import Image

_BATCH_PAGES = 100  # liteparse's account of a page is far larger than ours
_LITTLE_TEXT = 100  # characters: a scanner's stamp or a page number, on a page that is otherwise a picture
_OUTLINED_LETTERS = 50  # fewer curved shapes on a page without text are a logo
_FIRST_SIGNS = re.compile(r"""[!"#$%&'()*+]""")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_OPTIONS: dict[str, Any] = {
    "ocr_enabled": False,
    "include_complexity": True,
    "extract_vector_graphics": True,
    "extract_form_fields": True,
    "emit_word_boxes": True,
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
    unread = set(pictured)
    if pictured and ocr.can_read(len(pictured)):
        from knowledge_pipeline.stages.parse.pdf.scans import is_paper, recognize

        # A photograph on a page that has some text of its own is an illustration.
        wanted = ((n, picture) for n, picture in _pictures(data, pictured) if not pages[n].blocks or is_paper(picture))
        unread = set()
        for number, page in recognize(wanted):
            if page:
                pages[number] = max(pages[number], page, key=_weight)
            else:
                unread.add(number)
    return assemble(pages, unread)


def _weight(page: Page) -> float:
    """The text layer is exact, so OCR replaces it only where it finds far more."""
    return sum(len(element.text) * (1 if element.confidence is None else 0.7) for element, _ in page.blocks)


def _native_pages(data: bytes) -> tuple[dict[int, Page], list[int]]:
    """Each page as its text layer gives it, and the numbers of those that need OCR."""
    parser = liteparse.LiteParse(**_OPTIONS)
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
    """Without a character map, glyph numbers come out as control characters or as the first signs of ASCII."""
    text = "".join(item.text for item in page.text_items).replace(" ", "")
    if page.complexity and page.complexity.is_garbled and 2 * page.complexity.text_length < len(text):
        return True
    signs, controls = _FIRST_SIGNS.findall(text), _CONTROL.findall(text)
    numbered = len(set(signs)) >= 9 and len(signs) > 0.25 * len(text)
    return numbered or garbled_share(text) > 0.3 or (len(set(controls)) >= 5 and len(controls) > 0.1 * len(text))


def _is_picture(page: ParsedPage) -> bool:
    if not (signs := page.complexity) or signs.text_length >= _LITTLE_TEXT:
        return False
    if signs.full_page_image or signs.image_coverage > (0.4 if signs.text_length else 0.02):
        return True
    shapes = page.vector_graphics.shapes if page.vector_graphics else []
    return not signs.text_length and sum(shape.has_curve for shape in shapes) >= _OUTLINED_LETTERS


def _pictures(data: bytes, numbers: list[int]) -> Iterator[tuple[int, Image]]:
    import pypdfium2  # type: ignore[import-untyped]

    with pypdfium2.PdfDocument(data) as document:
        for number in numbers:
            page = document[number - 1]
            yield number, page.render(ocr.LONG_SIDE / max(page.get_size()), grayscale=True).to_pil().convert("L")
            page.close()
