"""PDF through liteparse, with OCR for the pages whose text is a picture or has no usable character map."""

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
_OPTIONS: dict[str, Any] = {
    "ocr_enabled": False,
    "include_complexity": True,
    "extract_vector_graphics": True,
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
        from knowledge_pipeline.stages.parse.pdf.scans import recognize

        for number, page in recognize(_pictures(data, pictured)):
            if page:
                unread.remove(number)
                pages[number] = max(pages[number], page, key=_weight)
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


def _pictures(data: bytes, numbers: list[int]) -> Iterator[tuple[int, "Image"]]:
    import pypdfium2  # type: ignore[import-untyped]

    with pypdfium2.PdfDocument(data) as document:
        for number in numbers:
            page = document[number - 1]
            yield number, page.render(ocr.LONG_SIDE / max(page.get_size()), grayscale=True).to_pil().convert("L")
            page.close()
