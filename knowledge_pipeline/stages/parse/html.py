"""HTML, through lxml: the text that a reader sees in the page's body, with its source lines."""

import re
from dataclasses import dataclass, field
from typing import Any, cast

from lxml import etree  # type: ignore[import-untyped]

from knowledge_pipeline.model.canonical import Cell, Element, Kind, Parsed, Place, table
from knowledge_pipeline.stages.parse.flow import MARKS, text_of
from knowledge_pipeline.stages.parse.limits import too_large

MAX_NESTING = 2000
_CHARSET = re.compile(rb"""(?:<meta[^>]{0,200}charset|<\?xml[^>]{0,100}encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SUPERSETS = {"euc-kr": "cp949", "iso-8859-1": "cp1252", "shift_jis": "cp932", "gb2312": "gb18030"}  # as in browsers
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_UNSEEN = set("script style template title noscript iframe select datalist del rp annotation desc metadata".split())
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NAVIGATION_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar"}
_NAVIGATION_NAMES = re.compile(r"\b(?:nav|navbar|navigation|breadcrumbs?|menu|sidebar|footer|[gl]nb|headerlink)\b")
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_KINDS: dict[str, Kind] = {"pre": "code", "caption": "caption", "figcaption": "caption", "li": "list_item"}
_BLOCKS = {
    *_HEADINGS,
    *_KINDS,
    *"address article aside blockquote body center dd details dialog div dl dt fieldset figure footer form".split(),
    *"header hr legend main menu ol p section summary table td text th tr ul".split(),
}
_OUTSIDE_ROWS = "./text()[normalize-space()] | ./*[not(self::caption or self::tr or tr)][normalize-space()]"
_OUTSIDE_CELLS = "./text()[normalize-space()] | ./*[not(self::td or self::th)][normalize-space()]"
_SPACES = re.compile(r"\s+")


def read_html(data: bytes) -> Parsed:
    charset = found[1].decode().lower() if (found := _CHARSET.search(data[:4096])) else None
    return read_page(text_of(data, _SUPERSETS.get(charset or "", charset)))


def read_page(text: str, *, keep_navigation: bool = False) -> Parsed:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True, no_network=True)
    root = etree.fromstring(_EARLY_END.sub("", text).encode(), parser) if text.strip() else None
    if any("depth" in error.message for error in parser.error_log):  # lxml leaves out the rest of the page
        raise too_large(f"{MAX_NESTING:,} levels of nesting")
    if root is None:
        return Parsed(())
    return Parsed(tuple(_Reader(keep_navigation).read(root)), " ".join(root.findtext("head/title", "").split()))


def _is_hidden(node: Any) -> bool:
    if node.get("role") == "tabpanel":  # a click shows it
        return False
    return node.tag in _UNSEEN or node.get("hidden") in ("", "hidden") or bool(_HIDING.search(node.get("style", "")))


def _is_navigation(node: Any) -> bool:
    if node.tag == "nav" or node.get("role") in _NAVIGATION_ROLES:
        return True
    names = f"{node.get('id', '')} {node.get('class', '')}".lower()
    if node.tag in ("header", "footer") and not list(node.iterancestors("article", "main", "section", "blockquote")):
        if node.tag == "footer":
            return "note" not in names
        return node.find(".//h1") is None and node.find(".//a") is not None
    if _NAVIGATION_NAMES.search(names) and node.tag not in ("html", "body") and node.find(".//h1") is None:
        return 3 * sum(map(_length, node.iter("a"))) > 2 * _length(node)  # the name alone proves nothing
    return False


def _length(node: Any) -> int:
    return sum(len(text.strip()) for text in node.itertext())


def _rows(node: Any) -> list[Any]:
    return list(node.xpath("./tr | ./*/tr"))


def _holds_data(node: Any) -> bool:
    """Other tables only lay the page out, and are read as its flow."""
    rows = _rows(node)
    if node.get("role") == "presentation" or len(rows) < 2 or all(len(row) < 2 for row in rows):
        return False
    if node.xpath(_OUTSIDE_ROWS) or any(row.xpath(_OUTSIDE_CELLS) for row in rows):  # it would be lost
        return False
    return rows[0].find("th") is not None or not node.xpath(".//table | .//h1 | .//h2 | .//h3")


def _number(node: Any, name: str, default: int = 1) -> int:
    value = node.get(name, "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else default


@dataclass
class _Open:
    """A block that has begun and not ended."""

    kind: Kind = "paragraph"
    level: int = 0
    next_number: int | None = None  # of an ordered list


@dataclass
class _Reader:
    keep_navigation: bool
    in_cell: bool = False
    line: int = 1
    _elements: list[Element] = field(default_factory=list)
    _open: list[_Open] = field(default_factory=lambda: [_Open()])
    _parts: list[str] = field(default_factory=list)
    _marks: list[int] = field(default_factory=list)
    _lines: tuple[int, int] | None = None
    _marker: str = ""

    def read(self, root: Any) -> list[Element]:
        walk, skipped = etree.iterwalk(root, ("start", "end")), None
        for event, node in walk:
            if event == "start":
                self.line = max(self.line, node.sourceline or 0)
                if _is_hidden(node) or (not self.keep_navigation and _is_navigation(node)) or self._whole(node):
                    walk.skip_subtree()
                    skipped = node
                else:
                    self._start(node)
                continue
            if node is skipped:
                last = list(cast(Any, node).iter())[-1]
                self.line = max(self.line, (last.sourceline or 0) + (last.text or "").count("\n"))
            else:
                self._end(node)
            if node is not root:
                self._add(node.tail)
        self._flush()
        return self._elements

    def _whole(self, node: Any) -> bool:
        """Reads the elements that are not walked into."""
        if node.tag == "math" and node.get("alttext"):
            self._add(f"${node.get('alttext')}$")
        elif node.tag == "table" and not self.in_cell and _holds_data(node):
            self._flush()
            for caption in node.findall("caption"):
                self._elements += _Reader(True, line=self.line).read(caption)
            self._elements.append(self._table(_rows(node)))
        else:
            return False
        return True

    def _start(self, node: Any) -> None:
        if node.tag in _BLOCKS:
            self._flush()
            self._open.append(self._block(node, self._open[-1]))
        elif node.tag == "br":
            self._parts.append("\n")
        elif node.tag in MARKS:
            self._marks.append(len(self._parts))
        elif node.tag == "img" and (described := node.get("alt", "").strip()):
            if node.getparent().tag == "figure":
                self._flush()
                self._elements.append(Element("figure", described, Place(lines=(self.line, self.line))))
            else:
                self._add(f" {described} ")
        elif node.tag == "input" and node.get("type", "text") == "text":
            self._add(f" {node.get('value', '')} ")
        self._add(node.text)

    def _block(self, node: Any, around: _Open) -> _Open:
        if node.tag in _HEADINGS:
            return _Open("heading", _HEADINGS[node.tag])
        if node.tag in ("ol", "ul"):
            depth = around.level if around.kind == "list_item" else 0
            return _Open("list_item", depth + 1, _number(node, "start") if node.tag == "ol" else None)
        if node.tag == "li":
            self._marker = "- "
            if around.next_number is not None:
                number = _number(node, "value", around.next_number)
                self._marker, around.next_number = f"{number}. ", number + 1
            return _Open("list_item", max(around.level, 1))
        if node.get("role") in ("doc-footnote", "doc-endnote"):
            return _Open("footnote")
        if node.tag in _KINDS:
            return _Open(_KINDS[node.tag])
        # A heading that was never closed must not swallow the paragraphs after it.
        return _Open() if around.kind == "heading" and node.tag != "div" else _Open(around.kind, around.level)

    def _end(self, node: Any) -> None:
        if node.tag in _BLOCKS:
            self._flush()
            self._open.pop()
            self._marker = "" if node.tag == "li" else self._marker
        elif node.tag in MARKS:
            start = self._marks.pop()
            self._parts[start:] = [MARKS[node.tag]("".join(self._parts[start:]))]

    def _add(self, text: str | None) -> None:
        if not text:
            return
        if words := text.strip():
            first = self.line + text.count("\n", 0, text.index(words[0]))
            self._lines = (self._lines[0] if self._lines else first, first + words.count("\n"))
        self.line += text.count("\n")
        self._parts.append(text if self._open[-1].kind == "code" else _SPACES.sub(" ", text))

    def _flush(self) -> None:
        text, block = "".join(self._parts), self._open[-1]
        if self._lines and text.strip():
            if block.kind == "heading":
                text = " ".join(text.split())
            elif block.kind != "code":
                text = "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
            marker, self._marker = self._marker, ""
            self._elements.append(Element(block.kind, marker + text.strip("\n"), Place(self._lines), block.level))
        self._parts, self._lines = [], None

    def _table(self, rows: list[Any]) -> Element:
        rows = [row for row in rows if not _is_hidden(row)]
        cells, lines, first = [], [], self.line
        busy_until: dict[int, int] = {}  # by column, the row that a cell from above ends before
        for number, row in enumerate(rows):
            self.line = start = max(self.line, row.sourceline or 0)
            column = 0
            for node in row.iterchildren("td", "th"):
                while busy_until.get(column, 0) > number:
                    column += 1
                down = min(_number(node, "rowspan") or len(rows), len(rows) - number)
                across = min(_number(node, "colspan") or 1, 1000)
                inside = _Reader(self.keep_navigation, in_cell=True, line=self.line)
                text = "\n".join(element.text for element in inside.read(node))
                cells.append(Cell(text, number, column, down, across))
                busy_until.update(dict.fromkeys(range(column, column + across), number + down))
                column, self.line = column + across, inside.line
            lines.append(Place((start, self.line)))
        headers = next((at for at, row in enumerate(rows) if row.xpath("td and not(parent::thead)")), 1)
        return table(cells, Place((first, self.line)), max(headers, 1), lines.__getitem__)
