"""Markdown, MDX and plain text."""

import pytest

from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse.worker import parse_bytes


def read(text, format="markdown"):
    return [(e.kind, e.text, e.place.lines) for e in parse_bytes(text.encode(), format).elements]


def test_markdown_becomes_typed_elements_with_their_lines():
    page = "---\ntitle: 'Guide'\ntags: a, b\nid: x\n---\n# Top {#top}\n\n"
    page += "See [**this**](http://x) `a_b`.\n\n1. one\n   - two\n\n"
    page += "```sh\nls\n```\n\n| k | v |\n|---|---|\n| 1 | 2 | 3 |\n"
    assert read(page) == [
        ("heading", "Top", (6, 6)),
        ("paragraph", "See this a_b.", (8, 8)),
        ("list_item", "1. one", (10, 10)),
        ("list_item", "- two", (11, 11)),
        ("code", "ls", (14, 14)),
        ("table", "k | v\n1 | 2 | 3", (17, 19)),
    ]
    parsed = parse_bytes(page.encode(), "markdown")
    assert (parsed.title, parsed.tags) == ("Guide", ("a", "b"))


def test_unseen_markup_is_dropped_and_placeholders_stay():
    page = "<!-- secret -->\n\nUse <index-name> or List<String><br>now<!-- hush -->.\n\n"
    page += "<div>In &amp; out</div>\n\n{% include x %}"
    assert [text for _, text, _ in read(page)] == ["Use <index-name> or List<String>\nnow.", "In & out"]


def test_a_rule_at_the_top_is_not_front_matter():
    assert [text for _, text, _ in read("---\n\nFirst words\n\n---\n\nMore")] == ["First words", "More"]


def test_mdx_keeps_what_components_hold():
    page = "import Tabs from '@theme/Tabs';\n\n"
    page += '<Tabs>\n  <Tab value="a">\n\n    Inside **it**{/* no */}\n\n  </Tab>\n</Tabs>\n'
    assert read(page, "mdx") == [("paragraph", "Inside it", (6, 6))]


def test_element_ids_survive_an_insertion_and_tell_repeats_apart():
    before, after = (parse_bytes(text, "markdown").elements for text in (b"# A\n\nx\n\nx", b"new\n\n# A\n\nx\n\nx"))
    assert [e.id for e in after[1:]] == [e.id for e in before]
    assert len({e.id for e in before}) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
@pytest.mark.parametrize("text", ["장비는 매주 점검합니다.\r\n\r\n필터를 교체합니다.", "점검\r\n\r\n끝"])
def test_korean_reads_the_same_in_each_encoding(encoding, text):
    assert [e.text for e in parse_bytes(text.encode(encoding), "text").elements] == text.split("\r\n\r\n")


@pytest.mark.parametrize("text", ["Don’t use the café’s “old” menu.", "5 °C ± 2", "Müller,Größe", "£100 €5"])
def test_windows_text_is_not_taken_for_korean(text):
    assert parse_bytes(text.encode("cp1252"), "text").elements[0].text == text


@pytest.mark.parametrize(
    "text", ["┌──┬──┐\n│é │→ │\n└──┴──┘", "★☆♠♣ ~!@#$%^&*() ①②③", "a\x00b \x1b[31m한", "5 °C ± 2", "£100 €5"]
)
def test_odd_but_valid_utf8_is_read_as_utf8(text):
    assert parse_bytes(text.encode(), "text").elements[0].text == text.replace("\x00", "").replace("\x1b", "")


def test_bytes_that_are_not_text_are_refused_and_a_lone_mark_is_empty():
    with pytest.raises(ParseError, match="not text"):
        parse_bytes(bytes(range(256)), "text")
    assert parse_bytes("\ufeff".encode(), "text").elements == ()


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(ParseError, match="nests deeper"):
        parse_bytes(b">" * 500 + b" deep", "markdown")


def test_liquid_tags_go_and_the_words_in_and_between_them_stay():
    page = '{% if a %}Only on Linux{% endif %}\n\n{% include note.html kind="tip" content="Back up first." %}\n\n'
    page += "`{% raw %}`\n\n{% comment %}unseen{% endcomment %}"
    assert [text for _, text, _ in read(page)] == ["Only on Linux", "Back up first.", "{% raw %}"]


def test_html_in_markdown_keeps_its_tables_and_drops_deleted_text():
    page = "Up to <del>ten</del>10<sup>3</sup>\n\n<table>\n<tr><th>k<th>v\n<tr><td>1<td>2\n</table>"
    assert read(page) == [("paragraph", "Up to 10^3", (1, 1)), ("table", "k | v\n1 | 2", (3, 6))]


def test_text_that_fits_two_encodings_is_refused_not_misread():
    with pytest.raises(ParseError, match="ambiguous"):
        parse_bytes("The team’s plan isn’t ready.".encode("cp1252"), "text")
