"""Plain text: paragraphs between blank lines, and how other formats' marks are written in it."""

from itertools import groupby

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


def read_text(data: bytes) -> Parsed:
    elements = []
    for filled, run in groupby(enumerate(text_of(data).split("\n"), 1), key=lambda line: bool(line[1].strip())):
        if filled:
            numbers, lines = zip(*run, strict=True)
            text = "\n".join(line.rstrip() for line in lines)
            elements.append(Element("paragraph", text, Place(lines=(numbers[0], numbers[-1]))))
    return Parsed(tuple(elements))
