"""Parsing as a sync does it: isolation, retries, OCR that comes later, citations and the gate's warnings."""

from datetime import timedelta

import pytest
from openpyxl import Workbook
from PIL import Image

from knowledge_pipeline.gates.reading import ocr_confidence, page_coverage, reading_order
from knowledge_pipeline.model.canonical import Cell, Element, Parsed, Place, finish, table
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.formats import notice_ocr_data
from knowledge_pipeline.model.ids import record_digest
from knowledge_pipeline.stages.parse import ocr
from tests.project import ingest
from tests.stages.documents import encoded, joined, pdf, picture, saved, text, unreliable_parser
from tools.ocr import install_ocr_data

NOTICE = "Close the isolation valve before you open the chamber."


def failures(project):
    run = project.run()
    found = run.store.quarantine[run.settings.tenant_of("docs")].current()
    return sorted((failure.error_class, failure.attempts, failure.retry_at is not None) for failure in found)


@pytest.fixture
def unreliable(monkeypatch):
    monkeypatch.setattr("knowledge_pipeline.stages.parse.stage.parse_task", unreliable_parser)


def test_a_hang_and_a_crash_quarantine_only_their_own_files(project, unreliable):
    project.configure(more="[parsing]\ntimeout_seconds = 2")
    for name in ("hang", "exit", *(f"valve {number}" for number in range(10))):
        project.write(f"{name}.txt", name)
    summary = project.sync()
    assert (summary.documents["quarantined"], summary.work["parsed"]) == (2, 10)
    assert failures(project) == [("crash", 1, True), ("timeout", 1, True)]


def test_running_out_of_memory_is_retried_and_a_bad_file_is_not(project, unreliable):
    project.configure(more="[parsing]\nmax_memory_mb = 400")
    project.write("large.txt", "swell")
    project.write("cut.docx", b"PK\x03\x04")
    ingest(project.run())
    assert failures(project) == [("memory", 1, True), ("truncated", 1, False)]
    ingest(project.run(now=utc_now() + timedelta(hours=1)))
    assert failures(project) == [("memory", 2, True), ("truncated", 1, False)]


def test_surrogates_and_nul_are_cleaned_before_hashing(project):
    def parsed(words):
        return finish(Parsed((Element("paragraph", words, Place()), table([Cell(words, 0, 0)], Place())), words))

    assert record_digest(parsed("val\ud800ve\x00")) == record_digest(parsed("valve"))
    book = Workbook()
    book.active.title, book.active["A1"] = "Parts", "gas_xD800_ket_x0000_"
    project.write("parts.xlsx", saved(book))
    project.write("notes.txt", "gas\x00ket")
    project.sync()
    assert project.paths("gasket") == {"parts.xlsx", "notes.txt"}


def test_scans_wait_for_ocr_data_and_are_read_once_it_is_there(project, monkeypatch, tmp_path, request):
    request.addfinalizer(notice_ocr_data)
    data, scan = install_ocr_data(), picture(text(NOTICE))
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path / "tessdata"))
    project.write("scan.png", encoded("PNG", scan))
    project.write("mixed.pdf", joined(pdf(text("Pump"), text("Filter")), encoded("PDF", scan)))
    release = project.sync().collections["main"]
    assert failures(project) == [("ocr_missing", 1, False)]
    assert release.gates["structure"] == "warned"
    (tmp_path / "tessdata").symlink_to(data)
    assert project.sync().collections["main"].gates["structure"] == "passed"
    assert project.paths("isolation") == {"scan.png", "mixed.pdf"}


def test_a_long_scan_is_handed_back_and_then_read(project, monkeypatch):
    install_ocr_data()
    blank = [Image.new("L", (40, 40), 255)] * ocr.QUICK_PAGES
    project.write("long.tiff", encoded("TIFF", *blank, picture(text(NOTICE)).crop((0, 200, 1000, 400))))
    project.sync()
    assert [str(place) for place in project.rows()[0].places] == [f"page {ocr.QUICK_PAGES + 1}"]


def test_a_citation_keeps_its_page_and_text_after_an_edit_and_a_rename(project):
    project.write("manual.pdf", pdf("", text(NOTICE)))
    project.sync()
    (hit,) = project.search("isolation")
    project.write("manual.pdf", pdf(text("Open the bypass first.")))
    project.sync()
    project.move("manual.pdf", "new/manual.pdf")
    project.sync()
    passage = project.open().cite(hit.citation.id)
    assert (passage.text, passage.path, passage.superseded) == (NOTICE, "new/manual.pdf", True)
    assert [(place.page, len(place.boxes)) for place in passage.places] == [(2, 1)]


def test_the_measures_of_reading():
    def blocks(corners, **more):
        return [
            Element("paragraph", "x", Place(page=1, boxes=((x, y, x + 0.4, y + 0.04),)), **more) for x, y in corners
        ]

    by_column = [(x, row / 20) for x in (0.05, 0.55) for row in range(10)]
    assert reading_order(blocks(by_column)) == 1
    assert reading_order(blocks(by_column[::-1])) < 0.2
    assert ocr_confidence(blocks(by_column[:1]) + blocks(by_column[:1], confidence=0.5)) == 0.75
    assert page_coverage([*blocks(by_column), Element("unread", "", Place(page=2))]) == 0.5
