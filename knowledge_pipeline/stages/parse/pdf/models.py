"""PDF through Docling's layout and table models, for sources with `pdf_parser = "docling"`."""

from functools import cache, partial
from importlib.util import find_spec
from io import BytesIO
from typing import Any

from knowledge_pipeline.model.canonical import Element, Parsed, Place
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.stages.parse import limits
from knowledge_pipeline.stages.parse.docling import elements_of, on_page


def read_pdf(data: bytes) -> Parsed:
    return convert(_converter(), data)


def convert(converter: Any, data: bytes) -> Parsed:
    from docling_core.types.io import DocumentStream

    stream = DocumentStream(name="document.pdf", stream=BytesIO(data))
    result = converter.convert(stream, max_num_pages=limits.MAX_PAGES)
    if result.status.value != "success":
        raise limits.partial("Docling failed on some pages")
    document = result.document
    elements = [element for element in elements_of(document, partial(on_page, document)) if element.text.strip()]
    if not elements:  # Docling calls this a success
        raise ParseError("ocr_missing", "it has no text layer", 'Read it with `pdf_parser = "fast"`, which has OCR.')
    without_text = sorted(document.pages.keys() - {element.place.page for element in elements})
    return Parsed((*elements, *(Element("unread", "", Place(page=page)) for page in without_text)))


@cache
def _converter() -> Any:
    """Given no folder of models, Docling would download them in the middle of a parse."""
    from docling.datamodel.settings import settings

    folder = settings.artifacts_path or settings.cache_dir / "models"
    if not (find_spec("docling_parse") and find_spec("docling_ibm_models") and folder.is_dir()):
        advice = (
            "Run `pip install 'docling-slim[format-pdf,models-local,cli]'`, `docling-tools models download` "
            'and `kp retry`; or set `pdf_parser = "fast"`.'
        )
        raise ParseError("models_missing", "Docling's PDF models are not installed", advice)

    from docling.datamodel.base_models import InputFormat
    from docling.datamodel.pipeline_options import PdfPipelineOptions
    from docling.document_converter import DocumentConverter, PdfFormatOption

    options = PdfPipelineOptions(artifacts_path=folder, do_ocr=False)
    return DocumentConverter([InputFormat.PDF], {InputFormat.PDF: PdfFormatOption(pipeline_options=options)})
