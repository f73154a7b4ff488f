"""What the readers share: decoding, how marks are written in plain text, and places without pages."""

from collections.abc import Iterable
from copy import replace

from knowledge_pipeline.model.canonical import Element, Parsed, Place
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.text import decode, normalize


def text_of(data: bytes, declared: str | None = None) -> str:
    try:
        return normalize(decode(data, declared))
    except ValueError as error:
        raise ParseError("encoding", f"it is {error}", "Save it as UTF-8.") from None


def raised(text: str) -> str:
    """A superscript as plain text. Run together with what precedes it, 10³ would read as 103."""
    return f"^{text}" if text.lstrip("+-−–")[:1].isdigit() else text


def struck(text: str) -> str:
    """Struck-out words are still on the page, but must not read as if they held."""
    return text.replace(words, f"~~{words}~~") if (words := text.strip()) else text


MARKS = {"sup": raised, "s": struck, "strike": struck}  # by HTML tag


def counted(elements: Iterable[Element]) -> Parsed:
    """A word processor's file has no pages until it is laid out, so its blocks are counted."""
    filled = (element for element in elements if element.text.strip())
    return Parsed(tuple(replace(element, place=Place(blocks=(n, n))) for n, element in enumerate(filled, 1)))
