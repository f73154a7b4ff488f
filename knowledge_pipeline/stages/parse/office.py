"""Word, PowerPoint and OpenDocument files, through Docling's readers.

They are called directly: Docling's converter would import the readers and pipelines of all its formats first.
"""

import sys
from functools import cache
from importlib import import_module
from io import BytesIO
from typing import Any

from knowledge_pipeline.model.canonical import Parsed
from knowledge_pipeline.stages.parse.docling import elements_of, on_slide, sheets_of
from knowledge_pipeline.stages.parse.flow import counted, raised, struck
from knowledge_pipeline.stages.parse.grid import sheet_elements
from knowledge_pipeline.stages.parse.opendocument import tidy


def read_docx(data: bytes) -> Parsed:
    return counted(elements_of(_convert(data, "docx", "msword_backend", "MsWordDocumentBackend")))


def read_odt(data: bytes) -> Parsed:
    return counted(elements_of(_convert(data, "odt", "opendocument_backend", "OdtDocumentBackend")))


def read_pptx(data: bytes) -> Parsed:
    return _slides(_convert(data, "pptx", "mspowerpoint_backend", "MsPowerpointDocumentBackend"))


def read_odp(data: bytes) -> Parsed:
    return _slides(_convert(data, "odp", "opendocument_backend", "OdpDocumentBackend"))


def read_ods(data: bytes) -> Parsed:
    document = _convert(data, "ods", "opendocument_backend", "OdsDocumentBackend")
    return Parsed(tuple(element for name, cells in sheets_of(document) for element in sheet_elements(name, cells)))


@cache
def _import_docling() -> None:
    # Docling imports PyTorch, if it can, only to choose a speech model. That takes seconds and 500 MB a worker.
    hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        import_module("docling.datamodel.document")
    finally:
        if hidden:
            del sys.modules["torch"]
    # Where LibreOffice is installed, Docling would start it to paint drawings, outside the worker's limits.
    drawing: Any = import_module("docling.backend.docx.drawingml.utils")
    drawing.get_libreoffice_cmd = lambda raise_if_unavailable=False: None


def _convert(data: bytes, format: str, module: str, name: str) -> Any:
    _import_docling()
    from docling.datamodel.base_models import InputFormat
    from docling.datamodel.document import InputDocument

    reader = getattr(import_module(f"docling.backend.{module}"), name)
    opened = InputDocument(BytesIO(data), InputFormat(format), reader, filename=f"document.{format}")
    if not opened.valid:
        rejection = opened._rejection
        raise ValueError(rejection.message if rejection else "Docling rejects it") from (
            rejection.original_error if rejection else None
        )
    backend: Any = opened._backend
    if format == "pptx":
        _mark_runs(backend.pptx_obj)
    elif format != "docx":
        tidy(backend.odf_obj)
    return backend.convert()


def _mark_runs(deck: Any) -> None:
    """Docling reads a slide's text without its formatting."""
    for run in (run for slide in deck.slides for run in slide.element.xpath(".//a:r[a:rPr][a:t]")):
        if run.rPr.get("baseline", "0")[:1] not in "0-":
            run.text = raised(run.text)
        if run.rPr.get("strike", "noStrike") != "noStrike":
            run.text = struck(run.text)


def _slides(document: Any) -> Parsed:
    """A slide's title comes first, wherever it lies among the shapes."""
    elements = elements_of(document, on_slide)
    return Parsed(tuple(sorted(elements, key=lambda e: (e.place.slide or 0, (e.kind, e.level) != ("heading", 1)))))
