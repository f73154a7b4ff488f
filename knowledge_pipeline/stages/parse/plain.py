"""Plain text: paragraphs between blank lines."""

from itertools import groupby

from knowledge_pipeline.model.canonical import Element, Parsed, Place
from knowledge_pipeline.stages.parse.flow import text_of


def read_text(data: bytes) -> Parsed:
    elements = []
    for filled, run in groupby(enumerate(text_of(data).split("\n"), 1), key=lambda line: bool(line[1].strip())):
        if filled:
            numbers, lines = zip(*run, strict=True)
            text = "\n".join(line.rstrip() for line in lines)
            elements.append(Element("paragraph", text, Place(lines=(numbers[0], numbers[-1]))))
    return Parsed(tuple(elements))
