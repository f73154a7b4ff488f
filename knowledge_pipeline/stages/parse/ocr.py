"""The terms on which pages get OCR."""

from contextvars import ContextVar
from typing import Any

from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import OCR_LANGUAGES, ocr_cache, ocr_folder

DPI = 200
QUICK_PAGES = 20  # so many pages get `timeout_seconds`
MIN_CONFIDENCE = 0.6  # a page below it is noise: another script, a photograph, a page on its side
THREADS: ContextVar[int] = ContextVar("ocr_threads", default=1)  # 0: hand long scans back


class LongScan(Exception):
    """The file needs more OCR than fits the ordinary time limit."""

    @property
    def pages(self) -> int:
        return int(self.args[0])


def options(pages: int) -> dict[str, Any] | None:
    """For liteparse, or None if there is no OCR data. Left to itself, liteparse would download some."""
    if not (folder := ocr_folder()):
        return None
    if pages > QUICK_PAGES and not THREADS.get():
        raise LongScan(pages)
    return {
        "ocr_enabled": True,
        "ocr_backend": "tesseract",
        "ocr_language": "+".join(OCR_LANGUAGES),
        "tessdata_path": str(folder),
        "dpi": DPI,
        "num_workers": THREADS.get() or 1,
    }


def missing() -> ParseError:
    advice = (
        "Install Tesseract's English and Korean data (`apt install tesseract-ocr-eng tesseract-ocr-kor`, or "
        f"`brew install tesseract-lang`), or put eng.traineddata and kor.traineddata in {ocr_cache()}. "
        "The next sync then reads it."
    )
    return ParseError("ocr_missing", "its text needs OCR, which is not set up", advice)


def illegible() -> ParseError:
    message = "OCR could not read it with confidence as English or Korean"
    return ParseError("illegible", message, "Scan it again upright at 300 dpi, add a text layer to it, or exclude it.")
