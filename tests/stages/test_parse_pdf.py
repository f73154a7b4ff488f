"""PDF and page images."""

from pathlib import Path

import pypdfium2
import pytest
from PIL import Image, ImageOps

from knowledge_pipeline.stages.chunk.cutting import cut
from knowledge_pipeline.stages.parse import limits
from knowledge_pipeline.stages.parse.pdf import models
from tests.stages.documents import elements, encoded, joined, line, pdf, picture, read, refusal, text, texts
from tools.ocr import install_ocr_data

NOTICE = "Close the isolation valve before you open the chamber.\nThen wait until the pressure has settled again."


@pytest.fixture(scope="module", autouse=True)
def ocr_data():
    install_ocr_data()


def column(name, lines=12):
    return "\n".join(f"The {name} column goes on in its line {number} here" for number in range(lines))


def words(data, format="pdf"):
    return " ".join(texts(data, format)).split()


def ink(image):
    left, top, right, bottom = ImageOps.invert(image).getbbox()
    return pytest.approx((left / image.width, top / image.height, right / image.width, bottom / image.height), abs=0.01)


def test_headings_and_columns_in_reading_order():
    page = text(column("right"), x=320) + text("Maintenance", y=110, size=22) + text(column("left"), x=50)
    assert read(pdf(page), "pdf")[0] == ("heading", "Maintenance")
    assert words(pdf(page)) == f"Maintenance {column('left')} {column('right')}".split()


@pytest.mark.parametrize("entries", ["", "/Rotate 90", "/Rotate 180", "/CropBox [40 300 500 780]"])
def test_boxes_lie_on_the_text_as_the_page_is_displayed(entries):
    data = pdf(text(NOTICE), page_entries=entries)
    boxes = [box for element in elements(data, "pdf") for box in element.place.boxes]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    shown = pypdfium2.PdfDocument(data)[0].render().to_pil().convert("L")
    assert (min(lefts), min(tops), max(rights), max(bottoms)) == ink(shown)


def test_running_text_goes_and_other_text_at_the_edge_stays(encoder):
    def page(number, note):
        running = text("Plant manual", y=40) + text(f"Page {number + 6} of 9", y=780)
        return running + text(f"Step {number}: use a_b * 2.") + text(note, y=740)

    found = elements(pdf(page(1, "Call 5501."), page(2, "Call 7720."), page(3, "See the annex.")), "pdf")
    (chunk,) = cut(found, "", encoder, 256)
    assert "Plant" not in chunk.text and "Page" not in chunk.text
    assert all(part in chunk.text for part in ("Step 1: use a_b * 2.", "Call 5501.", "Call 7720.", "See the annex."))
    assert [(place.page, len(place.boxes)) for place in chunk.places] == [(1, 2), (2, 2), (3, 2)]


def test_a_warning_that_opens_the_body_of_each_page_is_no_header():
    pages = (text("Manual", y=40) + text("Switch off first.", y=82) + text(f"Turn {name}.", y=100) for name in "ABC")
    found = words(pdf(*pages))
    assert (found.count("Switch"), found.count("Manual")) == (3, 0)


def drawn_table(left, top):
    page = "".join(line(left, top + y, left + 210, top + y) for y in (0, 40, 60))
    page += line(left + 70, top + 20, left + 210, top + 20) + line(left + 140, top + 20, left + 140, top + 60)
    page += "".join(line(left + x, top, left + x, top + 60) for x in (0, 70, 210))
    cells = [("Gas", 0, 0), ("Flow", 1, 0), ("min", 1, 1), ("max", 2, 1), ("Argon", 0, 2), ("5", 1, 2), ("9", 2, 2)]
    return page + "".join(text(words, left + 5 + 70 * x, top + 14 + 20 * y) for words, x, y in cells)


def test_a_drawn_table_has_its_spans():
    (table,) = elements(pdf(drawn_table(72, 200)), "pdf")
    assert (table.text, table.header_rows) == ("Gas | Flow\nGas | min | max\nArgon | 5 | 9", 2)
    assert [(cell.row_span, cell.column_span) for cell in table.cells[:2]] == [(2, 1), (1, 2)]


def test_a_table_in_one_column_does_not_mix_the_columns():
    left = text(column("upper", 8), x=50) + drawn_table(50, 270) + text(column("lower", 8), x=50, y=360)
    frame = "".join(line(40, y, 570, y) for y in (130, 480))
    table = "Gas | Flow Gas | min | max Argon | 5 | 9"
    expected = f"{column('upper', 8)} {table} {column('lower', 8)} {column('right', 23)}"
    assert words(pdf(frame + left + text(column("right", 23), x=320))) == expected.split()


def test_what_is_typed_into_a_form_is_read():
    field = "<< /Subtype /Widget /FT /Tx /T (owner) /V (Metrology) /DA (/F1 11 Tf) /Rect [150 645 300 662] /F 4 >>"
    data = pdf(
        text("Department:"), page_entries="/Annots [8 0 R]", catalog="/AcroForm << /Fields [8 0 R] >>", more=[field]
    )
    assert words(data) == ["Department:", "owner:", "Metrology"]


def test_pages_past_the_thousandth_are_read_and_past_the_limit_refused(monkeypatch):
    data = pdf(*[""] * 1000, text("The end"))
    assert [(element.text, element.place.page) for element in elements(data, "pdf")] == [("The end", 1001)]
    monkeypatch.setattr(limits, "MAX_PAGES", 1000)
    assert refusal(data, "pdf") == "limit"


def test_encrypted_cut_off_and_misnamed_files():
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /ID [<00> <00>]"
    assert refusal(pdf(text("x"), trailer=lock), "pdf") == "encrypted"
    assert refusal(pdf(text("x"), trailer="/Encrypt << /Filter /Vendor.DRM >>"), "pdf") == "drm"
    assert refusal(pdf(text("x"), text("y"))[:-300], "pdf") == "truncated"
    assert refusal(b"<html>Not found</html>", "pdf") == refusal(b"no picture", "image") == "malformed"


def test_only_the_scanned_page_gets_ocr():
    scan = picture(text(NOTICE))
    typed, scanned = elements(joined(pdf(text("Typed page")), encoded("PDF", scan)), "pdf")
    assert (typed.text, typed.confidence) == ("Typed page", None)
    assert (scanned.text, scanned.place.page) == (NOTICE, 2)
    assert scanned.confidence > 0.8 and scanned.place.boxes[0] == ink(scan)


def test_glyph_codes_get_ocr_or_quarantine(monkeypatch, tmp_path):
    data = pdf(text(NOTICE, font="F2"))
    (found,) = elements(data, "pdf")
    assert found.text.split() == NOTICE.split() and found.confidence
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    assert refusal(data, "pdf") == "ocr_missing"


def test_each_frame_of_a_tiff_is_a_page_and_is_turned_upright():
    scan = picture(text(NOTICE)).crop((0, 200, 1000, 500))
    frames = [scan.rotate(angle, expand=True) for angle in (0, 90, 180, 270)]
    found = elements(encoded("TIFF", *frames), "image")
    assert [(element.text, element.place.page) for element in found] == [(NOTICE, page) for page in (1, 2, 3, 4)]
    assert [element.place.boxes[0] for element in found] == [ink(frame) for frame in frames]


def test_korean_keeps_its_words_whole_on_a_transparent_ground():
    with Image.open(Path(__file__).with_name("korean-scan.png")) as scan:
        letters = Image.merge("LA", (Image.new("L", scan.size, 0), ImageOps.invert(scan)))
    assert {"장비는", "점검합니다.", "필터를", "압력을"} <= set(words(encoded("PNG", letters), "image"))


def test_a_picture_without_words_is_an_empty_document():
    assert texts(encoded("JPEG", Image.linear_gradient("L")), "image") == []


def test_docling_pdf_documents_map_to_pages_and_boxes():
    """With Docling's pipeline that needs no model: the mapping is the same."""
    from docling.document_converter import DocumentConverter, InputFormat, NativePdfFormatOption

    converter = DocumentConverter([InputFormat.PDF], {InputFormat.PDF: NativePdfFormatOption()})
    _, second = models.convert(converter, pdf(text("One"), text("Second page"))).elements
    assert (second.text, second.place.page) == ("Second page", 2)
    assert second.place.boxes[0] == ink(picture(text("Second page")))


def test_docling_without_its_models_says_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setattr("docling.datamodel.settings.settings.artifacts_path", tmp_path / "none")
    assert refusal(pdf(text("x")), "pdf-docling") == "models_missing"


def test_a_table_with_a_line_only_under_its_header_keeps_its_rows():
    rows = [("Gas", "Flow", "Line"), *((f"Gas {n}", f"{n}0 sccm", f"Bay {n}") for n in range(1, 6))]
    page = "".join(line(70, y, 400, y) for y in (135, 154, 240))
    page += "".join(line(x, 135, x, 240) for x in (180, 290))
    page += "".join(text(cell, 75 + 110 * x, 150 + 16 * y) for y, row in enumerate(rows) for x, cell in enumerate(row))
    assert texts(pdf(page), "pdf") == ["\n".join(map(" | ".join, rows))]


def test_a_scan_is_read_column_by_column():
    scan = picture(text(column("left", 8), x=50) + text(column("right", 8), x=320)).crop((0, 200, 1200, 600))
    assert [word for word in words(encoded("PNG", scan), "image") if word in ("left", "right")] == ["left"] * 8 + [
        "right"
    ] * 8
