"""Bytes to text, and the normalization that all text gets before it is hashed."""

import logging
import re
import unicodedata

MAX_GARBLED_SHARE = 0.3  # of a chunk
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\ufeff\ud800-\udfff]")
_LINE_BREAK = re.compile("\r\n?")
_GARBLED = re.compile(r"[\ufffd\ue000-\uf8ff\x80-\x9f]|\(cid:\d+\)|GLYPH<[^>]*>")


def decode(data: bytes, declared: str | None = None) -> str:
    """`declared` is the charset that a page or a mail names. Raises ValueError if the bytes are not text.

    A byte-order mark decides, or else the first encoding that fits. Statistical detectors misread short texts.
    UTF-8 outranks a declaration, which a file keeps when it is converted.
    """
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").disabled = True  # it would warn of every empty file
    named = declared or "utf-8"
    encodings = [named if "2022" in named else "utf-8", named, "cp949", "cp1252"]  # ISO 2022 is valid UTF-8 too
    read = UnicodeDammit(data, user_encodings=encodings)
    accepted = map(read.find_codec, [*encodings, read.detector.sniffed_encoding or "utf-8"])
    if read.unicode_markup and (read.contains_replacement_characters or read.original_encoding not in accepted):
        raise ValueError("not text in UTF-8, UTF-16, CP949 or Windows-1252")
    text = read.unicode_markup or ""
    # "it’s" in Windows-1252 is "it뭩" in CP949. Such syllables are outside EUC-KR, and no Korean text has only those.
    if read.original_encoding == "cp949" and all(len(c.encode("euc_kr", "ignore")) != 2 for c in set(text)):
        raise ValueError("ambiguous: it fits both CP949 and Windows-1252")
    return text


def garbled_share(text: str) -> float:
    """How much of the text is replacement marks, private characters and glyph codes."""
    return sum(map(len, _GARBLED.findall(text))) / max(len(text), 20)


def normalize(text: str) -> str:
    """Composed Unicode and plain line breaks, without control characters. Case and punctuation stay."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", _LINE_BREAK.sub("\n", text)))
