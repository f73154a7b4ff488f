"""The terms on which pages get OCR."""

from contextvars import ContextVar

from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import ocr_cache, ocr_folder

LONG_SIDE = 2400  # pixels of a page's picture: about 200 dpi on A4, where Korean is read best
QUICK_PAGES = 20  # so many pages get `timeout_seconds`
MIN_CONFIDENCE = 0.6  # a page below it is noise: another script, or a photograph
THREADS: ContextVar[int] = ContextVar("ocr_threads", default=1)  # 0: hand long scans back


class LongScan(Exception):
    """The file needs more OCR than fits the ordinary time limit."""

    @property
    def pages(self) -> int:
        return int(self.args[0])


def can_read(pages: int) -> bool:
    """Whether there is OCR data. It is never downloaded here."""
    if not ocr_folder():
        return False
    if pages > QUICK_PAGES and not THREADS.get():
        raise LongScan(pages)
    return True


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
