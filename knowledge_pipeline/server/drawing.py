"""Draws a cited page. PDFium is not thread-safe and a bad file can crash or hang it, so drawing gets a process."""

import io
import logging
import threading

import pebble
from PIL import Image, ImageOps

from knowledge_pipeline.server.callers import Refused
from knowledge_pipeline.workers.pool import SPAWN, follow_parent

log = logging.getLogger(__name__)

LONG_SIDE_PIXELS = 1800
_TIMEOUT_SECONDS = 20
_MOST_WAITING = 8  # each holds a thread and a file
_PAGES_A_WORKER = 200


def draw_pdf(data: bytes, number: int) -> bytes:
    """A PNG of the page, counted from 1. Reviewers' notes were never indexed, and are left off."""
    import pypdfium2  # type: ignore[import-untyped]
    from pypdfium2 import raw

    with pypdfium2.PdfDocument(data) as document:
        page = document[number - 1]
        # Other annotations stay: a black rectangle may be covering something.
        for at in reversed(range(raw.FPDFPage_GetAnnotCount(page))):
            annotation = raw.FPDFPage_GetAnnot(page, at)
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            raw.FPDFPage_CloseAnnot(annotation)
            if kind in (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_POPUP):
                raw.FPDFPage_RemoveAnnot(page, at)
        return _png(page.render(scale=LONG_SIDE_PIXELS / max(page.get_size())).to_pil())


def draw_scan(data: bytes, number: int) -> bytes:
    """A PNG of one frame, upright as OCR saw it, and without the file's own metadata."""
    Image.MAX_IMAGE_PIXELS = None  # the reader has accepted its size
    with Image.open(io.BytesIO(data)) as image:
        image.seek(number - 1)
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):
        upright = upright.point(lambda level: level / 256).convert("L")
    upright = upright.convert("RGBA")
    upright.thumbnail((LONG_SIDE_PIXELS, LONG_SIDE_PIXELS))
    return _png(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB"))


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


DRAWERS = {"pdf": draw_pdf, "pdf-docling": draw_pdf, "image": draw_scan}  # by format


class PageDrawer:
    """Threads may share it. Its process starts with the first page."""

    def __init__(self) -> None:
        self._pool = pebble.ProcessPool(1, _PAGES_A_WORKER, initializer=follow_parent, context=SPAWN)
        self._places = threading.BoundedSemaphore(_MOST_WAITING)

    def draw(self, format: str, data: bytes, number: int) -> bytes:
        if not self._places.acquire(blocking=False):
            raise Refused(503, "Too many pages are being drawn. Try again.")
        try:
            image: bytes = self._pool.schedule(DRAWERS[format], [data, number], timeout=_TIMEOUT_SECONDS).result()
        except Exception as error:  # a decoder's own, a dead worker or a timeout
            log.warning("Page %d of a file (%s) cannot be drawn: %r", number, format, error)
            raise Refused(422, "This page cannot be drawn. The citation still has its text.") from None
        finally:
            self._places.release()
        return image

    def close(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()
