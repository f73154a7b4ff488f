"""Plain text: paragraphs between blank lines."""

from itertools import groupby

from knowledge_pipeline.model.canonical import Element, Parsed, Place
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.text import decode, normalize


def text_of(data: bytes) -> str:
    try:
        return normalize(decode(data))
    except ValueError as error:
        raise ParseError("encoding", f"it is {error}", "Save it as UTF-8.") from None


def read_text(data: bytes) -> Parsed:
    elements = []
    for filled, run in groupby(enumerate(text_of(data).split("\n"), 1), key=lambda line: bool(line[1].strip())):
        if filled:
            numbers, lines = zip(*run, strict=True)
            text = "\n".join(line.rstrip() for line in lines)
            elements.append(Element("paragraph", text, Place(lines=(numbers[0], numbers[-1]))))
    return Parsed(tuple(elements))
