"""Makes the files that the readers' tests need."""

import os
import time
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pypdfium2
import pytest

from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse.worker import parse_bytes, parse_task

WIDTH, HEIGHT = 600, 800


def elements(data, format):
    return parse_bytes(data.encode() if isinstance(data, str) else data, format).elements


def read(data, format):
    return [(element.kind, element.text) for element in elements(data, format)]


def texts(data, format):
    return [element.text for element in elements(data, format)]


def refusal(data, format):
    with pytest.raises(ParseError) as raised:
        elements(data, format)
    assert raised.value.next_action
    return raised.value.error_class


def saved(document):
    document.save(file := BytesIO())
    return file.getvalue()


def zipped(members):
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def text(words, x=72, y=150, size=11, font="F1"):
    """PDF operators for lines of text. `y` is the first baseline, from the top."""
    lines = "".join(f"({line}) Tj T* " for line in words.split("\n"))
    return f"BT /{font} {size} Tf {size * 1.25} TL {x} {HEIGHT - y} Td {lines}ET\n"


def line(x1, y1, x2, y2):
    return f"{x1} {HEIGHT - y1} m {x2} {HEIGHT - y2} l S\n"


def pdf(*pages, page_entries="", catalog="", trailer="", more=()):
    """F1 is Helvetica. F2 looks the same, but its letters come out as glyph numbers, from "!" upwards."""
    glyphs = " ".join(f"<{ord(letter):02x}> <{33 + at:04x}>" for at, letter in enumerate("etaoinshrlucbfmpvwy"))
    ranges = f"1 begincodespacerange <00> <FF> endcodespacerange 19 beginbfchar {glyphs} endbfchar"
    font = "/Type /Font /Subtype /Type1 /BaseFont /Helvetica"
    kids = " ".join(f"{6 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 {WIDTH} {HEIGHT}] >>",
        f"<< {font} >>",
        f"<< {font} /Encoding << /Differences [] >> /ToUnicode 5 0 R >>",
        _stream(f"/CIDInit /ProcSet findresource begin 12 dict begin begincmap {ranges} endcmap end end"),
    ]
    for content in pages:
        fonts = "/Resources << /Font << /F1 3 0 R /F2 4 0 R >> >>"
        objects += [f"<< /Type /Page /Parent 2 0 R {fonts} /Contents {len(objects) + 2} 0 R {page_entries} >>"]
        objects += [_stream(content)]
    body, table = "%PDF-1.7\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects := [*objects, *more], 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {len(objects) + 1}\n{table}{end}".encode("latin-1")


def _stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def picture(content):
    return pypdfium2.PdfDocument(pdf(content))[0].render(2, grayscale=True).to_pil().convert("L")


def encoded(format, first, *others, **options):
    first.save(file := BytesIO(), format, **({"save_all": True, "append_images": others} if others else options))
    return file.getvalue()


def joined(*files):
    whole = pypdfium2.PdfDocument.new()
    for file in files:
        whole.import_pages(pypdfium2.PdfDocument(file))
    return saved(whole)


def unreliable_parser(data, *arguments):
    """Runs in a worker in place of `parse_task`."""
    if data == b"hang":
        time.sleep(600)
    if data == b"exit":
        os._exit(9)
    if data == b"swell":
        bytearray(600 * 2**20)
    return parse_task(data, *arguments)
