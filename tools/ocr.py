"""Puts Tesseract's English and Korean data where the pipeline looks for it: `python -m tools.ocr`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from knowledge_pipeline.model.formats import notice_ocr_data, ocr_cache, ocr_files
from tools.conda import install


def install_ocr_data() -> Path:
    """Only the two data files are kept: the OCR engine itself is part of tesserocr."""
    folder = ocr_cache()
    if not all(file.exists() for file in ocr_files(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            prefix = install(Path(scratch, "tesseract"), "tesseract=5")
            for source, target in zip(ocr_files(prefix / "share" / "tessdata"), ocr_files(folder), strict=True):
                Path(shutil.copy(source, scratch)).replace(target)  # a reader never sees half of a file
        notice_ocr_data()
    return folder


if __name__ == "__main__":
    print(f"OCR data for English and Korean is in {install_ocr_data()}")
