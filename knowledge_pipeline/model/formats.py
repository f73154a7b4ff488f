"""Which files are read, by which reader, and the revision of each reader."""

from functools import cache
from importlib.metadata import version
from pathlib import PurePosixPath

from msgspec import Struct

NORMALIZATION = 1  # raise it when `model.text.normalize` or `model.canonical.finish` changes its output


class Format(Struct, frozen=True):
    suffixes: tuple[str, ...]
    reader: str  # "module:function" under `stages.parse`, from bytes to `Parsed`
    revision: int  # raise it when the reader changes its output; stored files are then parsed again
    library: str | None = None


FORMATS = {
    "markdown": Format((".md", ".markdown"), "markdown:read_markdown", 1, "markdown-it-py"),
    "mdx": Format((".mdx",), "markdown:read_mdx", 1, "markdown-it-py"),
    "text": Format((".txt", ".text"), "plain:read_text", 1),
    "html": Format((".html", ".htm", ".xhtml"), "docling:read_html", 1, "docling-slim"),
    "docx": Format((".docx",), "docling:read_docx", 1, "docling-slim"),
}
_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}


def format_of(path: str, pdf_parser: str = "fast") -> str | None:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix.lower())


@cache
def parser_contracts() -> dict[str, str]:
    """For each format, all that decides its parser's output."""
    libraries = {name: f"{name}-{version(name)}" for name in {f.library for f in FORMATS.values()} if name}
    return {
        name: f"{name}-{f.revision}/{libraries.get(f.library or '', 'builtin')}/normalization-{NORMALIZATION}"
        for name, f in FORMATS.items()
    }
