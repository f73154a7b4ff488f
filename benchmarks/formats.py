"""Each reader on real files: outcome, speed, word recall and citations; then PDF pages a second beside Docling.

python -m benchmarks formats DATA [--size N] [--no-speed] [--long-pdf FILE]

Recall is the share of an independent extractor's words, counted with repeats, that the reader also gives. The running
headers and navigation that the reader leaves out on purpose count against it, so a second figure keeps them.
"""

import argparse
import logging
import os
import re
import tempfile
import time
import unicodedata
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import msgspec

from benchmarks._extractors import NAMES, reference_text
from knowledge_pipeline.encoder.select import configured_encoder
from knowledge_pipeline.model.canonical import Element, span_text
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import format_of
from knowledge_pipeline.model.machine import cores
from knowledge_pipeline.settings import load_settings
from knowledge_pipeline.stages.chunk.cutting import cut
from knowledge_pipeline.stages.parse.worker import parse_bytes, parse_task
from knowledge_pipeline.workers.pool import map_isolated

CONFIG = '[collections.main]\n[sources.docs]\ncollection = "main"\nuri = "."\nallow = ["everyone"]\n'
LONG_PAGES = 1500


def words(text):
    return Counter(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def words_of(parsed):
    return words(" ".join(element.text for element in parsed.elements))


def with_furniture(data, format):
    with ExitStack() as stack:
        stack.enter_context(patch("knowledge_pipeline.stages.parse.html._is_navigation", lambda node: False))
        stack.enter_context(patch("knowledge_pipeline.stages.parse.pdf.pages._running", lambda _: defaultdict(set)))
        return parse_bytes(data, format)


def cited(parsed, encoder):
    """How many chunks there are, and how many name a place and come back from the stored form of their document."""
    stored = msgspec.json.decode(msgspec.json.encode(parsed.elements), type=tuple[Element, ...])
    by_id = {element.id: element for element in stored}
    chunks = cut(parsed.elements, parsed.title, encoder, 512)
    placed = (c for c in chunks if c.places and all(str(p) and bool(p.page) == bool(p.boxes) for p in c.places))
    return len(chunks), sum(span_text(by_id, chunk.spans) == chunk.text for chunk in placed)


def measure(file, format, encoder, notes):
    data, started = file.read_bytes(), time.perf_counter()
    try:
        parsed = parse_task(data, format, 1)
    except ParseError as error:
        notes.append(f"{file.name} is quarantined: {error}")
        return Counter(files=1)
    totals = Counter(files=1, read=1, bytes=len(data), seconds=time.perf_counter() - started)
    totals["chunks"], totals["cited"] = cited(parsed, encoder)
    transcript = file.with_suffix(".txt")
    if expected := words(transcript.read_text() if transcript.exists() else reference_text(file, format) or ""):
        found = words_of(parsed)
        whole = words_of(with_furniture(data, format)) if format in ("pdf", "html") else found
        totals.update(words=expected.total(), found=(expected & found).total(), whole=(expected & whole).total())
        if totals["whole"] < 0.98 * totals["words"]:
            lacks = ", ".join(word for word, _ in (expected - whole).most_common(5))
            notes.append(f"{file.name}: {totals['whole'] / totals['words']:.3f} of {totals['words']} words ({lacks})")
    return totals


def quality(groups):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "knowledge.toml").write_text(CONFIG)
        encoder = configured_encoder(load_settings(Path(folder, "knowledge.toml")))
    print("| Format | Files | Read | MB/s, one core | Word recall | With headers kept | Against | Chunks | Cited |")
    print("|---|---|---|---|---|---|---|---|---|")
    notes = []
    for name, files in sorted(groups.items()):
        format = format_of(files[0].name)
        measure(min(files, key=lambda file: file.stat().st_size), format, encoder, [])  # imports the reader
        t = sum((measure(file, format, encoder, notes) for file in files), Counter())
        recall = " | ".join(f"{t[key] / t['words']:.3f}" if t["words"] else "" for key in ("found", "whole"))
        speed, against = t["bytes"] / 1e6 / (t["seconds"] or 1), NAMES.get(name, "a transcript" * bool(t["words"]))
        row = (name, t["files"], t["read"], f"{speed:.2f}", recall, against, t["chunks"], t["cited"])
        print(f"| {' | '.join(map(str, row))} |")
    print("", *(f"- {note}" for note in notes), sep="\n")


def without_ocr(data, *arguments):
    with patch.dict(os.environ, TESSDATA_PREFIX=os.devnull):
        return parse_task(data, *arguments)


def docling_without_models(data, *_):
    from docling.datamodel.base_models import InputFormat
    from docling.document_converter import DocumentConverter, NativePdfFormatOption

    from knowledge_pipeline.stages.parse.pdf.models import convert

    logging.disable(logging.CRITICAL)
    return convert(DocumentConverter([InputFormat.PDF], {InputFormat.PDF: NativePdfFormatOption()}), data)


def speed(files, rounds):
    """All run in the pipeline's worker pool, and the time includes starting it."""
    import pypdfium2

    pages = rounds * sum(len(pypdfium2.PdfDocument(file)) for file in files)
    print(f"\n| PDF to canonical form, {cores()} cores | Pages | Seconds | Pages/s |\n|---|---|---|---|")
    ways = {"default": parse_task, "default, OCR off": without_ocr, "Docling, no models or OCR": docling_without_models}
    for name, function in ways.items():
        tasks = [(file, (file.read_bytes(), "pdf", 1)) for file in files] * rounds
        started = time.perf_counter()
        for _, future in map_isolated(function, tasks, len(tasks), 600):
            future.result()
        seconds = time.perf_counter() - started
        print(f"| {name} | {pages} | {seconds:.1f} | {pages / seconds:.0f} |")


def write_long_pdf(files, target):
    import pypdfium2

    long = pypdfium2.PdfDocument.new()
    for file in cycle(files):
        source = pypdfium2.PdfDocument(file)
        long.import_pages(source, list(range(min(len(source), LONG_PAGES - len(long)))))
        if len(long) == LONG_PAGES:
            break
    long.save(target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds files/")
    parser.add_argument("--size", type=int, help="at most so many files of each format")
    parser.add_argument("--no-speed", action="store_true", help="leave out the comparison with Docling")
    parser.add_argument("--long-pdf", type=Path, help=f"only write a PDF of {LONG_PAGES} pages from the others")
    arguments = parser.parse_args()
    groups = defaultdict(list)
    for file in sorted((arguments.data / "files").rglob("*")):
        # Markdown and text files there are other tools' output, and the manifest is no sample.
        if (format := format_of(file.name)) not in (None, "markdown", "text") and file.stem != "MANIFEST":
            groups["pdf, scanned" if "scanned" in file.parent.name else format].append(file)
    if not groups["pdf"]:
        parser.error(f"{arguments.data / 'files'} holds no PDF file")
    groups = {name: files[: arguments.size] for name, files in groups.items()}
    if arguments.long_pdf:
        write_long_pdf(groups["pdf"], arguments.long_pdf)
        return
    quality(groups)
    if not arguments.no_speed:
        speed(groups["pdf"], 1 if arguments.size else 10)


if __name__ == "__main__":
    main()
