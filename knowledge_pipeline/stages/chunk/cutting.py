"""Cuts a document into passages that follow its headings, fit the model and lose no text.

A section that is too long is cut from its end backwards. Each cut is chosen among the places that leave the chunk
at least half full, by a hash of the text that follows. So a cut depends on its neighbourhood and not on what
stands above it, and an edit moves only the cuts around it.
"""

import re
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from copy import replace
from functools import reduce
from itertools import accumulate, batched, groupby, pairwise
from typing import NamedTuple

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.model.canonical import Element, Place, Span, hull, span_text, under_headings
from knowledge_pipeline.model.errors import UsageError

_BREAKS = [re.compile(pattern) for pattern in (r"\n+", r"(?<=[.!?。])\s+", r"\s+")]
_JOINT_TOKENS = 1  # the line breaks between two pieces
_MAX_CHARACTERS_A_TOKEN = 32  # text beyond this is cut without being counted first
_BATCH = 1000


class Passage(NamedTuple):
    heading_path: tuple[str, ...]
    prefix: str
    text: str
    tokens: int
    spans: tuple[Span, ...]
    places: tuple[Place, ...]


class _Piece(NamedTuple):
    """An element, or a part of one that is too long."""

    element: Element
    start: int
    end: int
    tokens: int
    header: _Piece | None = None  # of its table, to repeat if a chunk starts here

    @property
    def text(self) -> str:
        return self.element.text[self.start : self.end]


def cut(elements: Sequence[Element], title: str, encoder: Encoder, limit: int) -> list[Passage]:
    return _Cutter(elements, encoder, limit).passages(title, list(_sections(elements)))


def _sections(elements: Sequence[Element]) -> Iterator[tuple[tuple[str, ...], list[Element]]]:
    """A heading is carried by the path of what stands under it. With nothing under it, it is its own text."""
    sections: list[tuple[tuple[str, ...], Element | None, list[Element]]] = [((), None, [])]
    part = None
    for path, element in under_headings(element for element in elements if element.text):
        if element.part != part:
            part = element.part
            sections.append(((), None, []))
        if element.kind == "heading":
            sections.append((path, element, []))
        else:
            sections[-1][2].append(element)
    for (path, heading, body), (following, *_) in pairwise([*sections, ((), None, [])]):
        if body:
            yield path, body
        elif heading and len(following) <= len(path):
            yield path, [heading]


class _Cutter:
    def __init__(self, elements: Sequence[Element], encoder: Encoder, limit: int) -> None:
        self._encoder, self._limit = encoder, limit
        self._by_id = {element.id: element for element in elements}
        counts = self._count([element.text for element in elements])
        self._tokens = {element.id: count for element, count in zip(elements, counts, strict=True)}
        self._breaks: dict[str, list[int]] = {}
        self._inputs: dict[str, int] = {}

    def _count(self, texts: list[str]) -> list[int]:
        """Each distinct text once, in batches, so that a huge table costs little memory."""
        countable = [text for text in dict.fromkeys(texts) if len(text) <= self._limit * _MAX_CHARACTERS_A_TOKEN]
        counts: dict[str, int] = {}
        for batch in batched(countable, _BATCH, strict=False):
            counts.update(zip(batch, self._encoder.count_tokens(batch), strict=True))
        return [counts.get(text, self._limit + 2) for text in texts]

    def _input_tokens(self, texts: list[str]) -> list[int]:
        """As the model will get them."""
        unknown = [text for text in dict.fromkeys(texts) if text not in self._inputs]
        for batch in batched(unknown, _BATCH, strict=False):
            self._inputs.update(zip(batch, self._encoder.input_tokens(batch), strict=True))
        return [self._inputs[text] for text in texts]

    def passages(self, title: str, sections: list[tuple[tuple[str, ...], list[Element]]]) -> list[Passage]:
        """What all sections will ask is counted ahead, in calls large enough for the tokenizer to use every core."""
        self._input_tokens(["", *(_prefix_of(self._context(title, path)) for path, _ in sections)])
        packed = [(path, *self._packed(title, path, body)) for path, body in sections]
        self._input_tokens([prefix + self._text(group) for _, prefix, groups in packed for group in groups])
        return [passage for section in packed for passage in self._passages(*section)]

    def _text(self, group: list[_Piece]) -> str:
        return span_text(self._by_id, _spans(group))

    def _packed(self, title: str, path: tuple[str, ...], body: list[Element]) -> tuple[str, list[list[_Piece]]]:
        prefix, spent = self._prefix(self._context(title, path))
        room = self._limit - spent
        if room < 8:
            raise UsageError("`max_tokens` in [chunking] leaves no room for text beside the model's prompt. Raise it.")
        pieces = [piece for element in body for piece in self._pieces(element, room)]
        return prefix, _pack(pieces, room)

    def _context(self, title: str, path: tuple[str, ...]) -> list[str]:
        named = not title or (path and title.casefold() in path[0].casefold())
        return [part[: self._limit * 4] for part in (path if named else (title, *path))]

    def _prefix(self, parts: list[str]) -> tuple[str, int]:
        """The context that the model reads before a chunk: at most a quarter of the limit, nearest heading last."""
        while True:
            prefix = _prefix_of(parts)
            with_prefix, bare = self._input_tokens([prefix, ""])
            if with_prefix - bare <= self._limit // 4:
                return prefix, with_prefix
            parts = parts[1:] if len(parts) > 1 else [parts[0][: len(parts[0]) * 2 // 3]] * (len(parts[0]) > 1)

    def _pieces(self, element: Element, room: int) -> list[_Piece]:
        whole = _Piece(element, 0, len(element.text), self._tokens[element.id])
        if whole.tokens <= room:
            return [whole]
        if not element.header_rows:
            return self._split(whole, room)
        end = len("\n".join(element.text.split("\n", element.header_rows)[: element.header_rows]))
        header = _Piece(element, 0, end, self._count([element.text[:end]])[0])
        if header.tokens > room // 2:  # too wide to repeat whole, so its beginning is repeated
            header = self._beginning(header, room // 2)
        rows = self._split(whole, max(1, room - header.tokens - _JOINT_TOKENS))
        return [row._replace(header=header) if row.start > end else row for row in rows]

    def _beginning(self, piece: _Piece, room: int) -> _Piece:
        parts = self._split(piece, room)
        totals = list(accumulate(part.tokens + _JOINT_TOKENS for part in parts))
        last = max(0, bisect_left(totals, room) - 1)
        return piece._replace(end=parts[last].end, tokens=totals[last] - _JOINT_TOKENS)

    def _split(self, piece: _Piece, room: int, level: int = 0) -> list[_Piece]:
        """At lines, then sentences, then words, then anywhere."""
        text = piece.text
        if level < len(_BREAKS):
            edges = [0, *(edge for gap in _BREAKS[level].finditer(text) for edge in gap.span()), len(text)]
        else:
            step = max(1, min(len(text) // 2, room))
            edges = [edge for start in range(0, len(text), step) for edge in (start, min(start + step, len(text)))]
        ranges = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if text[a:b].strip()]
        if level == len(_BREAKS) - 1:  # a word is counted with its space, as the tokenizer meets it
            counts = [n - _JOINT_TOKENS for n in self._count([" " + text[a:b] for a, b in ranges])]
        else:
            counts = self._count([text[a:b] for a, b in ranges])
        pieces = []
        for (start, end), tokens in zip(ranges, counts, strict=True):
            part = piece._replace(start=piece.start + start, end=piece.start + end, tokens=tokens)
            pieces += [part] if tokens <= room or end - start == 1 else self._split(part, room, level + 1)
        return pieces

    def _passages(self, path: tuple[str, ...], prefix: str, groups: list[list[_Piece]]) -> list[Passage]:
        """Counts each input as the model will get it. Pieces count differently once joined, so some are cut again."""
        texts = list(map(self._text, groups))
        counts = self._input_tokens([prefix + text for text in texts])
        passages = []
        for group, text, tokens in zip(groups, texts, counts, strict=True):
            if tokens <= self._limit or len(group) == group[0].end - group[0].start == 1:
                passages.append(Passage(path, prefix, text, tokens, _spans(group), self._places(group)))
            elif len(group) > 1:
                passages += self._passages(path, prefix, [group[: len(group) // 2], group[len(group) // 2 :]])
            else:
                room = max(1, (group[0].tokens - (tokens - self._limit)) * 3 // 4)
                passages += self._passages(path, prefix, _pack(self._split(group[0], room), room))
        return passages

    def _places(self, group: list[_Piece]) -> tuple[Place, ...]:
        """One for each page, slide or sheet. A repeated table header is not cited again."""
        runs = (list(run) for _, run in groupby(group, key=lambda piece: piece.element.id))
        places = (self._place(run[0].element, run[0].start, run[-1].end) for run in runs)
        return tuple(reduce(Place.through, own) for _, own in groupby(places, key=lambda place: place.surface))

    def _place(self, element: Element, start: int, end: int) -> Place:
        """Narrowed to the rows or lines that the characters lie in, where those are known."""
        if end - start == len(element.text) or not (element.rows or element.place.lines):
            return element.place
        if element.id not in self._breaks:
            self._breaks[element.id] = [found.start() for found in re.finditer("\n", element.text)]
        breaks = self._breaks[element.id]
        first, last = bisect_left(breaks, start), bisect_left(breaks, end - 1)
        if element.rows:
            place = element.rows[first].through(element.rows[last])
            return replace(place, boxes=(hull(place.boxes),)) if place.boxes else place
        if (lines := element.place.lines) and lines[1] - lines[0] == len(breaks):
            return replace(element.place, lines=(lines[0] + first, lines[0] + last))
        return element.place


def _prefix_of(parts: list[str]) -> str:
    return " > ".join(parts) + "\n" if parts else ""


def _pack(pieces: list[_Piece], room: int) -> list[list[_Piece]]:
    groups = []
    end = len(pieces)
    while end:
        used = -_JOINT_TOKENS
        fitting: list[tuple[int, int]] = []
        for start in range(end - 1, -1, -1):
            used += pieces[start].tokens + _JOINT_TOKENS
            header = pieces[start].header
            if fitting and used + (header.tokens + _JOINT_TOKENS if header else 0) > room:
                break
            fitting.append((start, used))
        start = fitting[-1][0]
        if start:
            choices = [at for at, size in fitting if size * 2 >= room] or [start]
            start = max(choices, key=lambda at: _merit(pieces[at - 1], pieces[at], room))
        groups.append(pieces[start:end])
        end = start
    return groups[::-1]


def _merit(before: _Piece, after: _Piece, room: int) -> tuple[bool, bool, bool, int]:
    """How good a place for a cut lies between two pieces.

    A large piece before it comes first: that piece is then sure to fit a chunk with whatever is left above it.
    """
    between_elements = before.element is not after.element
    introduces = before.text.endswith(":")
    return before.tokens * 2 >= room, between_elements, not introduces, zlib.crc32(after.text.encode())


def _spans(group: list[_Piece]) -> tuple[Span, ...]:
    spans = [Span(header.element.id, header.start, header.end)] if (header := group[0].header) else []
    for element_id, run in groupby(group, key=lambda piece: piece.element.id):
        pieces = list(run)
        spans.append(Span(element_id, pieces[0].start, pieces[-1].end))
    return tuple(spans)
