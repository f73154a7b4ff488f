"""Page images: each frame becomes a page of a PDF, which then gets OCR."""

from io import BytesIO

from PIL import Image, ImageOps, ImageSequence

from knowledge_pipeline.model.canonical import Parsed
from knowledge_pipeline.stages.parse import limits, ocr
from knowledge_pipeline.stages.parse.pdf.reader import read_pdf

MAX_MEGAPIXELS = 150
_LONG_SIDE = (1600, 3600)  # pixels that OCR gets: a screenshot is enlarged, a large photograph reduced


def read_image(data: bytes) -> Parsed:
    Image.MAX_IMAGE_PIXELS = None  # checked for each frame below, with a clearer message
    image = Image.open(BytesIO(data), formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF"))
    if image.format == "TIFF" and getattr(image, "n_frames", 1) > limits.MAX_PAGES:
        raise limits.too_large(f"{limits.MAX_PAGES:,} pages")
    pdf = BytesIO()
    for number, frame in enumerate(ImageSequence.Iterator(image) if image.format == "TIFF" else [image]):
        if frame.width * frame.height > MAX_MEGAPIXELS * 10**6:
            raise limits.too_large(f"{MAX_MEGAPIXELS} megapixels")
        side = max(frame.size)
        scale = min(max(side, min(_LONG_SIDE[0], 3 * side)), _LONG_SIDE[1]) / side
        _on_white(frame).save(pdf, "PDF", append=number > 0, resolution=ocr.DPI / scale, quality=95)
    return Parsed(read_pdf(pdf.getvalue()).elements)


def _on_white(frame: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(frame)
    if upright.mode.startswith("I;16"):
        upright = upright.point(lambda level: level / 256)
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return upright.convert("L")
