"""Text to keyword terms. Both engines index and ask for exactly these, so they rank alike.

| Term | From | Is |
|---|---|---|
| `valv` | valves | the stem of a word |
| `ab01`, `0.10torr` | AB-01, 0.10 Torr | a whole code, or a number with its unit |
| `장비`, `비는`, `^장비`, `^장` | 장비는 | two characters of Korean, Chinese or Japanese; the start of a word |
| `isol+valv` | isolation valve | two words that stand together, in either order |
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from knowledge_pipeline.model.rows import Row
from knowledge_pipeline.model.spread import Spread, here

REVISION = 2  # raise it when a row's terms change: it is part of both engines' contracts
MAX_QUERY_TERMS = 700  # OpenSearch refuses a query of more than 1,024 clauses, and filters need some
_MAX_WORD_LENGTH = 100
_TOGETHER_WEIGHT = 0.3  # two words have been counted already when they also count as a pair

CJK = re.compile("[가-힣\u3041-\u30fa\u30fc\u4e00-\u9fff]+")
PARTICLE = (
    "(?:[은는이가을를의와과도만]|(?:에|에서|에게|으?로|으?로서|부터|까지)[은는도의]?|이?란|이?나|이?랑|이?라는|보다)"
)
_CJK_PHRASE = re.compile(f"{CJK.pattern}(?: {CJK.pattern})*")
_PARTICLE_AFTER_LATIN = re.compile(f"(?<=[a-z0-9)`]){PARTICLE}(?![가-힣])")
_ONE_SYLLABLE = re.compile(f".{PARTICLE}?")
_DASH = re.compile("[\u2010-\u2013\u2212]")
_THOUSANDS = re.compile(r",(?<=[0-9],)(?=[0-9]{3}(?![0-9]))")
# These two are possessive and begin only where a word does, so that their time is linear in any text.
_COMPOUND = re.compile(r"(?<![a-z0-9])(?=[a-z]*+(?:[0-9_]|[-./:][a-z0-9]))[a-z0-9]++(?:(?:_++|[-./:])[a-z0-9]++)*+")
_QUANTITY = re.compile(r"([0-9](?<![a-z0-9.].)[0-9]*+(?:\.[0-9]++)?+) ?([a-z°μ]{1,6}+(?![a-z0-9])|[%가-힣])")
_CODE = re.compile(r"_|[0-9][a-z]|[a-z][-./:]?[0-9]|[0-9][-./:][0-9]|[0-9]-[a-z]\b|[a-z]{2}\.[a-z]{2}")
_QUALIFIER = re.compile(r"(?<![0-9])[./:]|[./:](?![0-9])")
_OPTIONAL_DASH = re.compile(r"(?<=[a-z])-(?=[0-9])|(?<=[0-9])-(?=[a-z])")
_DESCRIPTION = re.compile(r"(?<=[0-9])-[a-z]{4,}$")  # as in AB-01-compatible
_WORD = re.compile(r"[A-Za-z0-9_-]+")
_STEMMER = (
    TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.remove_long(2 * _MAX_WORD_LENGTH))
    .filter(Filter.ascii_fold())
    .filter(Filter.lowercase())
    .filter(Filter.stemmer("english"))
    .build()
)
_FUNCTION_WORDS = frozenset(
    """a an the this that these those such and or but if then than so also as at by for from in into of on to with
    about am is are was were be been being do does did has have had can could shall should will would might
    i me my we our us you your he his she her it its they them their there s
    what which who whom whose when where why how""".split()
)
_FUNCTION_STEMS = frozenset(_STEMMER.analyze(" ".join(_FUNCTION_WORDS)))


def row_terms(rows: Iterable[Row], spread: Spread = here) -> Iterator[str]:
    """What an engine indexes for each row, with spaces between the terms."""
    return spread(_indexed, map(_searched, rows), lambda parts: sum(map(len, parts)))


def searched_text(row: Row) -> str:
    return plain("\n".join(_searched(row)))


def query_terms(query: str) -> dict[str, float]:
    """Each term with its weight.

    The words of a question are not independent evidence, so the weights fall with the root of their number. That
    puts the scores of long and short queries on one scale, which fusion relies on.
    """
    text = plain(query)
    starts = [f"^{word[0]}" for word in CJK.findall(text) if _ONE_SYLLABLE.fullmatch(word)]
    weights = dict.fromkeys((*query_words(query), *exact_terms(text), *_syllables(text), *starts), 1.0)
    weights |= dict.fromkeys(_together(words(text), text), _TOGETHER_WEIGHT)
    weights = dict(islice(weights.items(), MAX_QUERY_TERMS))
    scale = math.sqrt(sum(weights.values()))
    return {term: weight / scale for term, weight in weights.items()}


def query_words(query: str) -> list[str]:
    """The stems, without function words unless they are all there is."""
    meant = plain(without_function_words(query))
    return words(meant) or ([] if CJK.search(meant) else words(plain(query)))


def without_function_words(query: str) -> str:
    """`IT` and `WHO` stay. Function words are indexed all the same, so that such names are found."""

    def kept(found: re.Match[str]) -> str:
        word = found[0]
        name = len(word) > 1 and word.isupper()
        joined = query[found.start() - 1 : found.start()].isalpha() or query[found.end() : found.end() + 1].isalpha()
        return word if name or joined or word.lower() not in _FUNCTION_WORDS else ""

    return _WORD.sub(kept, query)


def plain(text: str) -> str:
    """Lower case, with one spelling for full-width letters, dashes and thousands, and `E204는` as `e204`."""
    if text.isascii():
        return _THOUSANDS.sub("", text.lower())
    text = _DASH.sub("-", unicodedata.normalize("NFKC", text.replace("ㆍ", " "))).lower()
    return _PARTICLE_AFTER_LATIN.sub("", _THOUSANDS.sub("", text))


def words(text: str) -> list[str]:
    """The stems in `plain` text, other than Korean, Chinese and Japanese."""
    return _STEMMER.analyze(text if text.isascii() else CJK.sub(" ", text))


def exact_terms(text: str) -> list[str]:
    """The codes and quantities in `plain` text."""
    quantities = (number + unit for number, unit in _QUANTITY.findall(text) if unit not in _FUNCTION_WORDS - {"a", "s"})
    return [term for term in (*_codes(text), *quantities) if len(term) <= _MAX_WORD_LENGTH]


def _codes(text: str) -> Iterator[str]:
    """`AB-01` is also written `AB01`, and `index.max_result_window` is also called by its last part."""
    for compound in _COMPOUND.findall(text):
        if _CODE.search(compound := _DESCRIPTION.sub("", compound)):
            parts = _QUALIFIER.split(compound)
            for code in (compound, *(filter(_CODE.search, parts) if len(parts) > 1 else ())):
                yield _OPTIONAL_DASH.sub("", code)


def _terms(text: str) -> list[str]:
    text = plain(text)
    stems = words(text)
    starts = [] if text.isascii() else [f"^{word[0]}" for word in CJK.findall(text)]
    single = set(stems)  # E204 is a word already, and counts once
    return [
        *(term for term in exact_terms(text) if term not in single),
        *stems,
        *_syllables(text),
        *starts,
        *_together(stems, text),
    ]


def _syllables(text: str) -> Iterator[str]:
    """Korean attaches particles to words, so 장비 is found in 장비는 only through its parts.

    A word's first pair counts twice, since the stem begins a word and the endings follow it.
    """
    for word in () if text.isascii() else CJK.findall(text):
        if len(word) > 1:
            yield f"^{word[:2]}"
            yield from (word[at : at + 2] for at in range(len(word) - 1))


def _together(stems: list[str], text: str) -> list[str]:
    content = [stem for stem in stems if stem not in _FUNCTION_STEMS and len(stem) < _MAX_WORD_LENGTH]
    pairs = [f"{a}+{b}" if a < b else f"{b}+{a}" for a, b in pairwise(content)]
    for phrase in () if text.isascii() else _CJK_PHRASE.findall(text):
        pairs += (f"{a[:2]}+{b[:2]}" for a, b in pairwise(phrase.split()))
    return pairs


def _searched(row: Row) -> tuple[str, str, str]:
    heads = row.heading_path if row.title in row.heading_path else (row.title, *row.heading_path)
    return "\n".join(heads), row.text, row.path.rpartition(".")[0] or row.path


def _indexed(parts: tuple[str, str, str]) -> str:
    """The title and the headings count twice."""
    heads, text, name = map(_terms, parts)
    return " ".join((*heads, *heads, *text, *name))
