"""Which files are read, by which reader, and the revision of each reader."""

import os
import posixpath
from functools import cache
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct

from knowledge_pipeline.model import ids

NORMALIZATION = 1  # raise it when `model.text.normalize` or `model.canonical.finish` changes its output


class Format(Struct, frozen=True):
    suffixes: tuple[str, ...]
    reader: str  # "module:function" under `stages.parse`, from bytes to `Parsed`
    revision: int  # raise it when the reader changes its output; stored files are then parsed again
    libraries: tuple[str, ...] = ()
    uses_ocr: bool = False


_DOCLING = ("docling-slim",)
FORMATS = {
    "markdown": Format((".md", ".markdown"), "markdown:read_markdown", 1, ("markdown-it-py",)),
    "mdx": Format((".mdx",), "markdown:read_mdx", 1, ("markdown-it-py",)),
    "text": Format((".txt", ".text"), "plain:read_text", 1),
    "html": Format((".html", ".htm", ".xhtml"), "html:read_html", 1, ("lxml",)),
    "csv": Format((".csv", ".tsv"), "delimited:read_csv", 1),
    "docx": Format((".docx",), "office:read_docx", 1, _DOCLING),
    "pptx": Format((".pptx",), "office:read_pptx", 2, _DOCLING),
    "xlsx": Format((".xlsx", ".xlsm"), "excel:read_xlsx", 2, ("openpyxl",)),
    "odt": Format((".odt",), "office:read_odt", 2, (*_DOCLING, "odfdo")),
    "odp": Format((".odp",), "office:read_odp", 2, (*_DOCLING, "odfdo")),
    "ods": Format((".ods",), "office:read_ods", 2, (*_DOCLING, "odfdo")),
    "hwp": Format((".hwp", ".hwpx"), "hwp:read_hwp", 1, ("dochan",)),
    "pdf": Format((".pdf",), "pdf.reader:read_pdf", 2, ("liteparse", "tesserocr"), uses_ocr=True),
    "pdf-docling": Format((), "pdf.models:read_pdf", 1, _DOCLING),
    "image": Format((".png", ".jpg", ".jpeg", ".tif", ".tiff"), "image:read_image", 2, ("tesserocr",), uses_ocr=True),
    "eml": Format((".eml",), "mail:read_mail", 1),
}
OCR_LANGUAGES = ("eng", "kor")
_SYSTEM_OCR_FOLDERS = (
    "/usr/share/tesseract-ocr/5/tessdata",
    "/usr/share/tesseract/tessdata",
    "/usr/share/tessdata",
    "/usr/local/share/tessdata",
    "/opt/homebrew/share/tessdata",
)
_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}


def format_of(path: str, pdf_parser: str = "fast") -> str | None:
    name = _BY_SUFFIX.get(posixpath.splitext(path)[1].lower())
    return "pdf-docling" if name == "pdf" and pdf_parser == "docling" else name


def ocr_cache() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("KP_CACHE") or user_cache_path("knowledge-pipeline")) / "tessdata"


def ocr_files(folder: Path) -> list[Path]:
    return [folder / f"{language}.traineddata" for language in OCR_LANGUAGES]


def ocr_folder() -> Path | None:
    """Where Tesseract's data for all of `OCR_LANGUAGES` lies, if anywhere."""
    chosen = os.environ.get("TESSDATA_PREFIX")
    folders = [Path(chosen)] if chosen else [ocr_cache(), *map(Path, _SYSTEM_OCR_FOLDERS)]
    return next((folder for folder in folders if all(map(os.path.isfile, ocr_files(folder)))), None)


@cache
def _ocr_contract() -> str:
    folder = ocr_folder()
    return "ocr-" + ("-".join(str(file.stat().st_size) for file in ocr_files(folder)) if folder else "none")


def notice_ocr_data() -> None:
    """Lets a process that keeps running see OCR data that was installed after it started."""
    _ocr_contract.cache_clear()
    parser_contracts.cache_clear()


@cache
def _library(name: str) -> str:
    return f"{name}-{version(name)}"


@cache
def parser_contracts() -> dict[str, str]:
    """For each format, all that decides its parser's output."""
    contracts = {}
    for name, format in FORMATS.items():
        tools = [*map(_library, format.libraries), *([_ocr_contract()] if format.uses_ocr else [])]
        contracts[name] = f"{name}-{format.revision}/{'+'.join(tools) or 'builtin'}/normalization-{NORMALIZATION}"
    contracts["eml"] += f"/attachments-{ids.digest(contracts)[:12]}"  # a mail may carry any of the others
    return contracts
