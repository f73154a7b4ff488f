"""HTML and DOCX."""

from io import BytesIO

import docx
import pytest

from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse.worker import parse_bytes


def read(data, format):
    return [(element.kind, element.text) for element in parse_bytes(data, format).elements]


def test_html_keeps_its_structure_and_the_text_before_the_first_heading():
    page = (
        '<html><head><meta charset="euc-kr"><script>var x</script></head><body><p>머리말입니다</p><h1>점검 안내</h1>'
        "<p>Close the <b>valve</b> first</p><ul><li>one</li></ul>"
        "<table><tr><th>k</th><th>v</th></tr><tr><td>1</td><td>2</td></tr></table></body></html>"
    )
    assert read(page.encode("cp949"), "html") == [
        ("paragraph", "머리말입니다"),
        ("heading", "점검 안내"),
        ("paragraph", "Close the valve first"),
        ("list_item", "- one"),
        ("table", "k | v\n1 | 2"),
    ]


def test_docx_keeps_headings_runs_and_tables():
    document, file = docx.Document(), BytesIO()
    document.add_heading("Alarms", 1)
    document.add_paragraph("Close the ").add_run("valve").bold = True
    grid = document.add_table(2, 2)
    for at, text in enumerate(["Code", "뜻", "E204", "진공"]):
        grid.cell(at // 2, at % 2).text = text
    document.save(file)
    assert read(file.getvalue(), "docx") == [
        ("heading", "Alarms"),
        ("paragraph", "Close the valve"),
        ("table", "Code | 뜻\nE204 | 진공"),
    ]
    with pytest.raises(ParseError):
        parse_bytes(file.getvalue()[:2000], "docx")
