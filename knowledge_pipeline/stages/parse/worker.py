"""What a parser worker runs. It imports a reader only when a file needs it."""

import logging
import warnings
from collections.abc import Callable
from importlib import import_module

from knowledge_pipeline.model.canonical import Parsed, finish
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import FORMATS
from knowledge_pipeline.stages.parse import ocr
from knowledge_pipeline.stages.parse.limits import admit


def parse_task(data: bytes, format: str, ocr_threads: int) -> Parsed:
    """With no `ocr_threads`, a long scan raises `LongScan` instead of being read."""
    # The libraries' remarks name no file and would run through the progress bar. What matters is raised.
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    ocr.THREADS.set(ocr_threads)
    return parse_bytes(data, format)


def parse_bytes(data: bytes, format: str) -> Parsed:
    """Raises `ParseError` for a bad file. A reader that cannot be imported is no fault of the file."""
    if not data:
        return Parsed(())
    module, _, function = FORMATS[format].reader.partition(":")
    try:
        admit(data, format)
        reader: Callable[[bytes], Parsed] = getattr(import_module(f"{__package__}.{module}"), function)
        return finish(reader(data))
    except ParseError, ocr.LongScan, MemoryError, ImportError, KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in a Rust library is no `Exception`
        if isinstance(error.__cause__, MemoryError):
            raise MemoryError from None
        message = f"it is not readable as {format} ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
        raise ParseError("malformed", message, "Open the file and save it again.") from None
