"""Bytes to text, and the normalization that all text gets before it is hashed."""

import re
import unicodedata
from contextlib import suppress

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\ufeff\ud800-\udfff]")
_LINE_BREAK = re.compile("\r\n?")
_GARBLED = re.compile(r"[\ufffd\ue000-\uf8ff\x80-\x9f]|\(cid:\d+\)|GLYPH<[^>]*>")


def decode(data: bytes, declared: str | None = None) -> str:
    """`declared` is the charset that a page or a mail names. Raises ValueError if the bytes are not text.

    Valid UTF-8 is never left to a guess, which takes a short "5 °C" for Korean. It also outranks a declaration,
    which a file keeps when it is converted.
    """
    from charset_normalizer import from_bytes

    if not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        shifts = declared and "2022" in declared  # these encodings use ASCII bytes only
        for encoding in filter(None, (None if shifts else "utf-8-sig", declared)):
            with suppress(UnicodeDecodeError, LookupError):
                return data.decode(encoding)
    matches = from_bytes(data, cp_isolation=["utf_16", "cp949", "cp1252"], threshold=0.9, preemptive_behaviour=False)
    if not (readings := {match.encoding: str(match) for match in matches}):
        raise ValueError("not text in UTF-8, UTF-16, CP949 or Windows-1252")
    if "cp949" in readings and "cp1252" in readings:
        return readings["cp949" if _is_everyday_korean(readings["cp949"]) else "cp1252"]
    return next(iter(readings.values()))


def _is_everyday_korean(text: str) -> bool:
    """Western text read as CP949 gives the rare syllables that EUC-KR lacks: "it’s" becomes "it뭩"."""
    wide = [character for character in text[:100_000] if not character.isascii()]
    return 2 * sum(len(character.encode("euc_kr", "ignore")) == 2 for character in wide) > len(wide)


def garbled_share(text: str) -> float:
    """How much of the text is replacement marks, private characters and glyph codes."""
    return sum(map(len, _GARBLED.findall(text))) / max(len(text), 20)


def normalize(text: str) -> str:
    """Composed Unicode and plain line breaks, without control characters. Case and punctuation stay."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", _LINE_BREAK.sub("\n", text)))
