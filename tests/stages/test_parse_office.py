"""DOCX, PPTX, ODT, ODP and HWPX."""

import re
import subprocess
import sys
from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

import docx
import odfdo
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl import Workbook

from knowledge_pipeline.model.canonical import under_headings
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.chunk.cutting import cut
from knowledge_pipeline.stages.parse import limits
from tests.stages.documents import elements, read, refusal, saved, texts, zipped

W = nsdecls("w")


def test_docx_keeps_headings_runs_and_tables():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Running header"
    document.add_heading("Alarms", 1)
    paragraph = document.add_paragraph("Close the ")
    paragraph.add_run("밸브").bold = True
    paragraph.add_run("를.")
    grid = document.add_table(3, 2)
    for at, text in enumerate(["Code", "뜻", "E204", "진공", "", "누설"]):
        grid.cell(at // 2, at % 2).text = text
    grid.cell(1, 0).merge(grid.cell(2, 0))
    assert read(saved(document), "docx") == [
        ("heading", "Alarms"),
        ("paragraph", "Close the 밸브를."),
        ("table", "Code | 뜻\nE204 | 진공\nE204 | 누설"),
    ]


def test_docx_gives_tracked_changes_as_accepted_and_no_comment_or_hidden_text():
    document = docx.Document()
    for paragraph in (document.add_paragraph("Limit: "), document.add_table(1, 2).cell(0, 0).paragraphs[0]):
        for change, tag, words in [("del", "delText", "ten"), ("ins", "t", "five"), ("moveFrom", "t", "moved")]:
            paragraph._p.append(parse_xml(f"<w:{change} {W}><w:r><w:{tag}>{words}</w:{tag}></w:r></w:{change}>"))
        paragraph.add_run("hidden").font.hidden = True
    document.add_comment(document.paragraphs[0].runs[0], "Are you sure?")
    assert texts(saved(document), "docx") == ["Limit: five", "five"]


def test_docx_footnotes_are_kept_and_stand_under_no_heading():
    document = docx.Document()
    document.add_heading("Last section", 1)
    note = '<w:footnote w:id="2"><w:p><w:r><w:t>Seals age.</w:t></w:r></w:p></w:footnote>'
    notes = f"<w:footnotes {W}>{note}</w:footnotes>"
    kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.footnotes+xml"
    part = Part(PackURI("/word/footnotes.xml"), kind, notes.encode(), document.part.package)
    document.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    *_, (path, last) = under_headings(elements(saved(document), "docx"))
    assert (path, last.kind, last.text) == ((), "footnote", "Seals age.")


def test_each_slide_is_cited_with_its_own_title_and_notes(encoder):
    deck = pptx.Presentation()
    first, hidden, untitled = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 1, 6))
    first.shapes.title.text, first.placeholders[1].text = "Safety", "Wear gloves"
    for words, mark in {" 10": {}, "3": {"baseline": "30000"}, " old": {"strike": "sngStrike"}}.items():
        run = first.placeholders[1].text_frame.paragraphs[0].add_run()
        run.text = words
        run.font._element.attrib.update(mark)
    first.notes_slide.notes_text_frame.text = "Mention the burn"
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    untitled.shapes.add_group_shape().shapes.add_textbox(0, 0, 99, 99).text = "Questions?"
    found = elements(saved(deck), "pptx")
    assert [element.kind for element in found] == ["heading", "list_item", "note", "paragraph"]
    assert [(p.heading_path, p.text, *map(str, p.places)) for p in cut(found, "", encoder, 128)] == [
        (("Safety",), "- Wear gloves 10^3 ~~old~~\n\nMention the burn", "slide 1"),
        ((), "Questions?", "slide 3"),
    ]


def test_odt():
    document = odfdo.Document("text")
    document.body.clear()
    paragraph = odfdo.Paragraph("Close the valve.")
    paragraph.set_span("Emphasis", regex="val")
    paragraph.insert_note(after="Close", note_id="n", citation="1", body="By hand.")
    document.body.extend([odfdo.Header(1, "Alarms"), paragraph, odfdo.List(["one"])])
    assert read(saved(document), "odt") == [
        ("heading", "Alarms"),
        ("paragraph", "Close the valve."),
        ("list_item", "- one"),
        ("footnote", "By hand."),
    ]


def test_odt_keeps_numbered_headings_text_boxes_and_indexes():
    def box(words):
        return f"<draw:frame><draw:text-box><text:p>{words}</text:p></draw:text-box></draw:frame>"

    heading = '<text:h text:outline-level="1">Scope</text:h>'
    blocks = [
        box("On the page"),
        f"<text:list><text:list-item>{heading}</text:list-item></text:list>",
        f"<text:p>Close{box('One')}{box('Two')} it.</text:p>",
        "<text:bibliography><text:index-body><text:p>ISO 9001</text:p></text:index-body></text:bibliography>",
    ]
    document = odfdo.Document("text")
    document.body.clear()
    document.body.extend(list(map(odfdo.Element.from_tag, blocks)))
    assert texts(saved(document), "odt") == ["On the page", "Scope", "Close it.", "One", "Two", "ISO 9001"]
    assert ("heading", "Scope") in read(saved(document), "odt")


def test_odp():
    document = odfdo.Document("presentation")
    document.body.clear()
    for title in ("One", "Two"):
        page = odfdo.DrawPage(title, name=title)
        page.append(odfdo.Frame.text_frame(title, presentation_class="title"))
        page.append(odfdo.Frame.text_frame(f"Under {title}"))
        page.append(odfdo.Frame.text_frame("Running footer", presentation_class="footer"))
        document.body.append(page)
    document.body.append(odfdo.DrawPage("blank", name="page3"))
    found = [(element.text, element.place.slide) for element in elements(saved(document), "odp")]
    assert found == [("One", 1), ("Under One", 1), ("Two", 2), ("Under Two", 2)]


def hwpx(body):
    spaces = " ".join(
        f'xmlns:h{name[0]}="http://www.hancom.co.kr/hwpml/2011/{name}"' for name in ("section", "paragraph")
    )
    return zipped({"mimetype": "application/hwp+zip", "Contents/section0.xml": f"<hs:sec {spaces}>{body}</hs:sec>"})


def hangul_paragraph(words, controls=""):
    return f"<hp:p><hp:run><hp:t>{words}</hp:t>{controls}</hp:run></hp:p>"


def test_hwpx_keeps_tables_and_footnotes_and_drops_running_headers():
    def cell(row, column, words):
        place = f'<hp:cellAddr colAddr="{column}" rowAddr="{row}"/><hp:cellSpan colSpan="1" rowSpan="1"/>'
        return f"<hp:tc><hp:subList>{hangul_paragraph(words)}</hp:subList>{place}</hp:tc>"

    def control(name, words):
        return f"<hp:ctrl><hp:{name}><hp:subList>{hangul_paragraph(words)}</hp:subList></hp:{name}></hp:ctrl>"

    rows = [["부품", "수량"], ["필터", "2"]]
    grid = "".join(f"<hp:tr>{cell(at, 0, a)}{cell(at, 1, b)}</hp:tr>" for at, (a, b) in enumerate(rows))
    body = hangul_paragraph("", control("header", "머리말"))
    body += hangul_paragraph("장비 점검", control("footNote", "매주"))
    body += hangul_paragraph("", f'<hp:tbl rowCnt="2" colCnt="2">{grid}</hp:tbl>')
    assert read(hwpx(body), "hwp") == [
        ("paragraph", "장비 점검[1]"),
        ("footnote", "[1] 매주"),
        ("table", "부품 | 수량\n필터 | 2"),
    ]


@pytest.mark.parametrize(
    ("data", "format", "error_class"),
    [
        (saved(docx.Document())[:9000], "docx", "truncated"),
        (limits.OLE + "EncryptedPackage".encode("utf-16-le"), "xlsx", "encrypted"),
        (limits.OLE + "DRMEncryptedDataSpace EncryptedPackage".encode("utf-16-le"), "docx", "drm"),
        (b"<## NASCA DRM FILE - VER1.00 ##>", "pptx", "drm"),
        (zipped({"META-INF/manifest.xml": "<manifest:encryption-data/>"}), "odt", "encrypted"),
        (zipped({"word/other.xml": ""}), "docx", "malformed"),
        (b"<html>Please sign in</html>", "docx", "malformed"),
        (b"<html>Please sign in</html>", "hwp", "malformed"),
        (limits.OLE + bytes(100), "hwp", "truncated"),
        (hwpx("<hp:p>"), "hwp", "partial"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_for_its_true_reason(data, format, error_class):
    assert refusal(data, format) == error_class


def test_an_archive_past_the_limit_is_not_unpacked(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_MB", 1)
    assert refusal(zipped({"word/document.xml": bytes(2**21)}), "docx") == "limit"


def test_a_worker_reads_office_files_without_loading_pytorch():
    code = "import sys; from tests.stages.test_parse_office import *; texts(saved(docx.Document()), 'docx'); "
    subprocess.run([sys.executable, "-c", f"{code}sys.exit('torch' in sys.modules)"], check=True)


@pytest.mark.parametrize("format", ["docx", "pptx", "xlsx", "odt", "hwp"])
def test_an_entity_that_names_another_file_is_not_followed(format, tmp_path):
    (other := tmp_path / "other.txt").write_text("zirconium")
    word, deck, book, letter = docx.Document(), pptx.Presentation(), Workbook(), odfdo.Document("text")
    word.add_paragraph("MARK")
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = book.active["A1"] = "MARK"
    letter.body.append(odfdo.Paragraph("MARK"))
    made = {"docx": word, "pptx": deck, "xlsx": book, "odt": letter}
    data = saved(made[format]) if format in made else hwpx(hangul_paragraph("MARK"))
    assert "MARK" in texts(data, format)
    archive, declaration = ZipFile(BytesIO(data)), f'<!DOCTYPE x [<!ENTITY e SYSTEM "{other.as_uri()}">]>'.encode()
    members = {name: archive.read(name) for name in archive.namelist()}
    for name, xml in members.items():
        if b"MARK" in xml:
            members[name] = declaration + re.sub(rb"<\?xml.*?\?>", b"", xml).replace(b"MARK", b"&e;")
    with suppress(ParseError):
        assert "zirconium" not in " ".join(texts(zipped(members), format))
