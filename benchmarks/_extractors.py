"""Each format's words according to something other than the pipeline's reader."""

import csv
import email.policy
import io
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from knowledge_pipeline.model.text import decode

NAMES = {
    "pdf": "pdftotext",
    "docx": "the XML's text runs",
    "pptx": "the XML's text runs",
    "xlsx": "the XML's strings",
    "hwp": "Hancom's own preview text",
    "html": "html.parser",
    "eml": "email and html.parser",
    "csv": "the file's text",
}
_PARTS = {"docx": r"word/(document|footnotes|endnotes)\.xml", "pptx": r"ppt/(slides/slide|diagrams/data)\d+\.xml"}


def reference_text(file: Path, format: str) -> str | None:
    if format == "pdf":
        return subprocess.run(["pdftotext", file, "-"], capture_output=True, text=True, check=True).stdout
    if format in _PARTS:
        archive = ZipFile(file)
        parts = (name for name in archive.namelist() if re.fullmatch(_PARTS[format], name))
        return " ".join(_runs(ElementTree.fromstring(archive.read(name))) for name in parts)
    readers = {"xlsx": _strings, "hwp": _preview, "eml": _mail, "csv": _values, "html": lambda f: _page(_text(f))}
    return readers[format](file) if format in readers else None


def _text(file: Path) -> str:
    return decode(file.read_bytes())


def _values(file: Path) -> str:
    return " ".join(value for row in csv.reader(io.StringIO(_text(file), newline="")) for value in row)


def _runs(node: ElementTree.Element) -> str:
    name = node.tag.rpartition("}")[2]
    if name in ("Fallback", "oMath", "moveFrom", "rPh"):  # a second copy, an equation, text that was moved away
        return " "
    if name == "t":
        return node.text or ""
    return " " * (name in ("p", "br", "tab", "si", "is")) + "".join(map(_runs, node))


def _strings(file: Path) -> str:
    archive = ZipFile(file)
    shared = "xl/sharedStrings.xml"
    strings = list(ElementTree.fromstring(archive.read(shared))) if shared in archive.namelist() else []
    sheets = (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/\w+\.xml", name))
    cells = (cell for name in sheets for cell in ElementTree.fromstring(archive.read(name)).iterfind(".//{*}c"))
    return " ".join(_runs(strings[int(c.findtext("{*}v"))] if c.get("t") == "s" else c) for c in cells)


def _preview(file: Path) -> str:
    """Hancom Office saves the first thousand characters or so. Their last word may be cut."""
    if file.suffix == ".hwpx":
        archive = ZipFile(file)
        text = decode(archive.read("Preview/PrvText.txt")) if "Preview/PrvText.txt" in archive.namelist() else ""
    else:
        from dochan.cfb import OleFileIO

        container = OleFileIO(str(file))
        text = container.openstream("PrvText").read().decode("utf-16-le") if container.exists("PrvText") else ""
    return re.sub(r"\w+$", "", text)


def _mail(file: Path) -> str:
    body = email.message_from_bytes(file.read_bytes(), policy=email.policy.default).get_body(("html", "plain"))
    return _page(body.get_content()) if body.get_content_subtype() == "html" else body.get_content()


class _Visible(HTMLParser):
    """All text outside scripts, styles and hidden blocks. Navigation is in it."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden: list[str] = []

    def handle_starttag(self, tag, attrs):
        hides = tag in ("script", "style", "title") or re.search(r"display:\s*none", dict(attrs).get("style") or "")
        if tag not in ("img", "input", "br") and (tag == self._hidden[0] if self._hidden else hides):
            self._hidden.append(tag)
        self._part(tag)

    def handle_endtag(self, tag):
        if self._hidden[-1:] == [tag]:
            self._hidden.pop()
        self._part(tag)

    def _part(self, tag):
        if tag not in ("a", "b", "i", "u", "em", "strong", "span", "font", "sub", "code") and ":" not in tag:
            self.parts.append(" ")

    def handle_data(self, data):
        if not self._hidden:
            self.parts.append(data)


def _page(html: str) -> str:
    parser = _Visible()
    parser.feed(html)
    return "".join(parser.parts)
