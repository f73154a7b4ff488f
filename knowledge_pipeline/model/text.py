"""Bytes to text, and the normalization that all text gets before it is hashed."""

import re
import unicodedata

ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\ufeff\ud800-\udfff]")
_LINE_BREAK = re.compile("\r\n?")


def decode(data: bytes) -> str:
    """Raises ValueError if the bytes are not text in one of `ENCODINGS`."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=ENCODINGS, threshold=0.9, preemptive_behaviour=False).best()
    if match is None:
        raise ValueError("not text in UTF-8, UTF-16, CP949 or Windows-1252")
    return str(match)


def normalize(text: str) -> str:
    """Composed Unicode and plain line breaks, without control characters. Case and punctuation stay."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", _LINE_BREAK.sub("\n", text)))
