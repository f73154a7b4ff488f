"""Page images: each frame is a page, read by OCR."""

from io import BytesIO

from PIL import Image, ImageOps

from knowledge_pipeline.model.canonical import Parsed
from knowledge_pipeline.stages.parse import limits, ocr
from knowledge_pipeline.stages.parse.pdf.pages import Page, assemble
from knowledge_pipeline.stages.parse.pdf.scans import recognize

MAX_MEGAPIXELS = 150
_MAX_WIDTH = 2400  # pixels that OCR gets across the short side


def read_image(data: bytes) -> Parsed:
    Image.MAX_IMAGE_PIXELS = None  # checked for each frame below, with a clearer message
    image = Image.open(BytesIO(data), formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF"))
    count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    if count > limits.MAX_PAGES:
        raise limits.too_large(f"{limits.MAX_PAGES:,} pages")
    if not ocr.can_read(count):
        raise ocr.missing()
    pages = dict(recognize((number + 1, _picture(image, number)) for number in range(count)))
    unread = {number for number, page in pages.items() if not page}
    return assemble({number: page or Page([], {}) for number, page in pages.items()}, unread)


def _picture(image: Image.Image, frame: int) -> Image.Image:
    """A screenshot is enlarged and a large photograph reduced, to where letters have the size that OCR likes."""
    image.seek(frame)
    if image.width * image.height > MAX_MEGAPIXELS * 10**6:
        raise limits.too_large(f"{MAX_MEGAPIXELS} megapixels")
    scale = min(max(1, min(2, ocr.LONG_SIDE / max(image.size))), _MAX_WIDTH / min(image.size))
    return ImageOps.scale(_on_white(image), scale)


def _on_white(frame: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(frame)
    if upright.mode.startswith("I;16"):
        upright = upright.point(lambda level: level / 256)
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return upright.convert("L")
