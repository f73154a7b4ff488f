"""What a parser worker runs. It imports a reader only when a file needs it."""

from importlib import import_module

from knowledge_pipeline.model.canonical import Parsed, finish
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import FORMATS


def parse_bytes(data: bytes, format: str) -> Parsed:
    """Raises only `ParseError` for a bad file. A reader that cannot be imported is no fault of the file."""
    module, _, function = FORMATS[format].reader.partition(":")
    reader = getattr(import_module(f"{__package__}.{module}"), function)
    try:
        return finish(reader(data))
    except ParseError:
        raise
    except Exception as error:
        message = f"it is not readable as {format} ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
        raise ParseError("malformed", message, "Open the file and save it again.") from None
