"""Markdown and MDX, through markdown-it: the text that a reader of the rendered page sees, with its source lines."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from knowledge_pipeline.model.canonical import Cell, Element, Kind, Parsed, Place, table
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse.flow import MARKS, text_of

MAX_NESTING = 100
_FRONT_MATTER = re.compile(r"\A\s*^(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_SETTING = re.compile(r"""\A(?:\s*#[^\n]*\n)*\s*["']?[\w .-]+["']?\s*[:=]""")
_INLINE_NAMES = "a abbr b big br center cite code del em font i img ins kbd mark nobr picture pre s samp small source"
_HTML_NAMES = {
    *block_names,
    *_INLINE_NAMES.split(),
    "span",
    "strike",
    "strong",
    "sub",
    "sup",
    "tt",
    "u",
    "var",
    "video",
}
_TAG = re.compile(r"""</?([A-Za-z][\w.:-]*)(?:\s(?:"[^"<]*"|'[^'<]*'|=>|[^<>])*+)?/?>""")
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|del)(?=[\s>]).*?(?:</\1\s*>|\Z)", re.DOTALL | re.IGNORECASE)
# Site generators' directives, which put no words of the author's on the page.
_DIRECTIVE = re.compile(r"^[ \t]*(?:\{%[^\n]*%\}|\{:[^\n]*\}|:::+)[ \t]*$\n?", re.MULTILINE)
_LIQUID_TAG = re.compile(r"\{%(?:(?!\{%).)*?%\}")
_PROSE_ARGUMENT = re.compile(r"""=\s*(["'])(.*?)\1""")
_WHOLE_TABLE = re.compile(r"\A\s*<table\b.*</table>\s*\Z", re.DOTALL | re.IGNORECASE)
_MARKS: dict[str, Callable[[str], str]] = {"del": lambda _: "", **MARKS}
_MARK = re.compile(rf"<(/?)({'|'.join(_MARKS)})(?:\s[^>]*)?>", re.IGNORECASE)
_HEADING_ANCHOR = re.compile(r"\s?\{[#:][^{}]*\}$")
_MDX_STATEMENT = re.compile(r"""import\s[^;]*?['"]|export\s+(?:const|let|var|default|function|\{)""")
_MDX_COMMENT = re.compile(r"\{/\*.*?(?:\*/\}|\Z)", re.DOTALL)


def read_markdown(data: bytes) -> Parsed:
    return _read(text_of(data), mdx=False)


def read_mdx(data: bytes) -> Parsed:
    return _read(text_of(data), mdx=True)


@cache
def _parser(mdx: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable(["table", "strikethrough"])
    return parser.disable("code") if mdx else parser  # MDX indents components, and has no indented code


def _read(text: str, *, mdx: bool) -> Parsed:
    declared: dict[str, Any] = {}
    if (front := _FRONT_MATTER.match(text)) and (_SETTING.match(front[2]) or not front[2].strip()):
        declared = _front_matter(front[2], toml=front[1] == "+++")
        text = "\n" * front[0].count("\n") + text[front.end() :]
    tokens = _parser(mdx).parse(text)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):  # markdown-it drops what lies deeper
        raise ParseError("limit", f"it nests deeper than {MAX_NESTING} levels", "Flatten its lists and quotes.")
    title, tags = declared.get("title"), declared.get("tags")
    tags = tags.split(",") if isinstance(tags, str) else tags if isinstance(tags, list) else []
    return Parsed(
        tuple(_elements(tokens, text.split("\n"), mdx)),
        title if isinstance(title, str) else "",
        tuple(tag.strip() for tag in tags if isinstance(tag, str) and tag.strip()),
    )


def _front_matter(block: str, *, toml: bool) -> dict[str, Any]:
    """Only the title and tags are used, so front matter that does not parse is no reason to refuse the page."""
    import tomllib

    import yaml

    try:
        values = tomllib.loads(block) if toml else yaml.load(block, yaml.CBaseLoader)
    except yaml.YAMLError, tomllib.TOMLDecodeError:
        return {}
    return {str(key).lower(): value for key, value in values.items()} if isinstance(values, dict) else {}


def _elements(tokens: Sequence[Token], lines: Sequence[str], mdx: bool) -> Iterator[Element]:
    depth, marker = 0, ""
    stream = iter(tokens)
    for token in stream:
        first, end = token.map or (0, 0)
        place = Place(lines=(first + 1, end))
        match token.type:
            case "heading_open":
                text = _HEADING_ANCHOR.sub("", " ".join(_inline(next(stream), mdx).split()))
                yield Element("heading", text, place, level=int(token.tag[1]))
            case "list_item_open":
                depth, marker = depth + 1, f"{token.info}. " if token.info else "- "
            case "list_item_close":
                depth, marker = depth - 1, ""
            case "paragraph_open":
                inline = next(stream)
                text = _without_directives(_inline(inline, mdx), inline.content).strip()
                if text and not (mdx and not depth and _MDX_STATEMENT.match(inline.content)):
                    kind: Kind = "list_item" if depth else "paragraph"
                    yield Element(kind, marker + text, place, level=depth)
                    marker = ""
            case "fence":
                last = first + 1 + token.content.rstrip().count("\n") + 1
                yield Element("code", token.content, Place(lines=(first + 2, last)))
            case "code_block":
                yield Element("code", token.content, place)
            case "html_block" if _WHOLE_TABLE.match(token.content):
                from knowledge_pipeline.stages.parse.html import read_page

                yield from read_page("\n" * first + token.content).elements
            case "html_block":
                yield Element("paragraph", _without_markup(token.content, mdx), place)
            case "table_open":
                yield table(_cells(stream, lines, mdx), place, row_place=partial(_row_place, first + 1))


def _row_place(first: int, row: int) -> Place:
    line = first + row + (row > 0)  # a rule stands under the header
    return Place(lines=(line, line))


def _cells(stream: Iterator[Token], lines: Sequence[str], mdx: bool) -> Iterator[Cell]:
    row, column, source = -1, 0, ""
    for token in stream:
        if token.type == "table_close":
            return
        if token.type == "tr_open":
            row, column, source = row + 1, 0, lines[token.map[0]] if token.map else ""
        elif token.type == "inline":
            yield Cell(_inline(token, mdx), row, column)
            column += 1
        elif token.type == "tr_close":
            # CommonMark drops cells beyond the header's width, as an unescaped `|` makes them. They are text too.
            extra = re.split(r"(?<!\\)\|", source.lstrip(" >\t").rstrip().removeprefix("|").removesuffix("|"))[column:]
            if "".join(extra).strip():
                yield Cell(_inline(_parser(mdx).parseInline("|".join(extra))[0], mdx), row, column)


def _inline(token: Token, mdx: bool) -> str:
    if mdx and "{/*" in token.content:
        token = _parser(mdx).parseInline(_MDX_COMMENT.sub("", token.content))[0]
    parts: list[str] = []
    opened: dict[str, int] = {}
    for child in token.children or ():
        if child.type == "html_inline" and (mark := _MARK.fullmatch(child.content)):
            name = mark[2].lower()
            if not mark[1]:
                opened[name] = len(parts)
            elif (start := opened.pop(name, None)) is not None:
                parts[start:] = [_MARKS[name]("".join(parts[start:]))]
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        elif child.type == "html_inline":
            parts.append(_TAG.sub(lambda tag: _tag_text(tag, mdx), _UNSEEN.sub("", child.content)))
        elif child.type == "image":
            parts.append(_inline(child, mdx))
        elif child.type in ("s_open", "s_close"):
            parts.append("~~")  # struck-out words must not read as if they still held
        else:
            parts.append(child.content)
    return "".join(parts)


def _tag_text(tag: re.Match[str], mdx: bool) -> str:
    """Authors write `<index-name>` and `List<String>` as text, so only real tags and components are dropped."""
    name = tag[1].lower()
    if name in ("td", "th"):
        return " "
    if name == "br" or name in block_names:
        return "\n"
    component = tag[1][0].isupper() and (mdx or "=" in tag[0] or tag[0].startswith("</") or tag[0].endswith("/>"))
    return "" if name in _HTML_NAMES or component else tag[0]


def _without_directives(text: str, source: str) -> str:
    """Words between Liquid tags stay, as does a sentence that a tag passes to its template, and a tag shown as code."""

    def prose(tag: re.Match[str]) -> str:
        return " ".join(value for _, value in _PROSE_ARGUMENT.findall(tag[0]) if " " in value)

    def seen(line: re.Match[str]) -> str:
        if f"`{line[0].strip()}" in source:
            return line[0]
        left = _LIQUID_TAG.sub(prose, line[0]) if "{%" in line[0] and "endcomment" not in line[0] else ""
        return left if left.strip() else ""

    return _DIRECTIVE.sub(seen, text)


def _without_markup(block: str, mdx: bool) -> str:
    seen = _UNSEEN.sub("", _MDX_COMMENT.sub("", block) if mdx else block)
    text = html.unescape(_without_directives(_TAG.sub(lambda tag: _tag_text(tag, mdx), seen), block))
    return "\n".join(line.strip() for line in text.split("\n") if line.strip())
