"""Rearranges an OpenDocument file, as LibreOffice saves it, to where Docling reads all that is shown and no more."""

from typing import Any

from lxml import etree  # type: ignore[import-untyped]

_NAMESPACES = {
    **{name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0" for name in "office style table text".split()},
    "draw": "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0",
    "presentation": "urn:oasis:names:tc:opendocument:xmlns:presentation:1.0",
}
_TEXT = f"{{{_NAMESPACES['text']}}}"
_HIDING_STYLES = "/*/office:automatic-styles/*[*/@table:display = 'false']/@style:name"
_UNSEEN = (
    "//office:annotation",
    "//text:tracked-changes",
    "//text:ruby-text",
    "//draw:*[@*[local-name() = 'display'] = 'none']",
    "//draw:frame[@presentation:class[. = 'footer' or . = 'header' or . = 'date-time' or . = 'page-number']]",
    f"//office:spreadsheet/table:table[@table:style-name = {_HIDING_STYLES}]",
    "//office:spreadsheet//draw:frame[draw:object]",  # a chart would be read into a cell, with its data's addresses
)


def tidy(document: Any) -> None:
    """Changes the odfdo document in place."""
    body = document.body._xml_element

    def find(path: str, node: Any = body) -> list[Any]:
        return list(node.xpath(path, namespaces=_NAMESPACES))

    for path in _UNSEEN:
        for node in find(path):
            node.tag = "gone"
    etree.strip_elements(body, "gone", with_tail=False)
    position = f"{{{_NAMESPACES['style']}}}text-position"
    for style in find("//*[substring-before(@style:text-position, '% ') > 0]"):  # Docling knows it only by this name
        style.set(position, "super")
    for page in find("//draw:page"):  # an untitled slide would be headed by its name, such as "page7"
        page.set(f"{{{_NAMESPACES['draw']}}}name", " ")
    # Text boxes would run into the paragraph that they are anchored to, and those of the page would be lost.
    for box in reversed(find("//office:text//draw:*[text:p or text:h or text:list or table:table]")):
        anchors = find("ancestor::text:p | ancestor::text:h", box)[-1:] or find("ancestor-or-self::draw:*", box)[:1]
        for block in reversed(find("text:* | table:table", box)):
            anchors[0].addnext(block)
    for index in find("//*[text:index-body]"):  # contents, indexes and bibliographies
        for part in (index, *find("text:index-body | text:index-body/text:index-title", index)):
            part.tag = f"{_TEXT}section"
    # Numbered headings are saved inside lists.
    for numbered in find("//text:list[not(ancestor::text:list)][.//text:h][not(.//text:p)]"):
        for part in (numbered, *find(".//text:list | .//text:list-item | .//text:list-header", numbered)):
            part.tag = f"{_TEXT}section"
