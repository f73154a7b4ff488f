"""A collection's synonyms. They reword the query, so a change to the file needs no sync."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from knowledge_pipeline.engines.terms import CJK, PARTICLE, plain, without_function_words, words
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.text import decode, normalize

MAX_WORDINGS = 16
_MAX_ADDED_CHARACTERS = 4000  # the model reads every wording
_MAX_PHRASE_WORDS = 8
_TOKEN = re.compile(rf"{CJK.pattern}|(?:(?!{CJK.pattern})[^\W_])+[+#]*")  # C++ and C# are not C
_PARTICLE = re.compile(PARTICLE)
_COMMA = re.compile(r"(?<!\\)[,，\t]")


class Synonyms:
    """A line is `a, b, c` for words that mean the same, or `a => b, c` to widen `a` alone."""

    def __init__(self, text: str = "") -> None:
        self._others: dict[str, list[str]] = defaultdict(list)
        for number, line in enumerate(normalize(text).split("\n"), 1):
            sides = [_phrases(side) for side in re.split(r"(?:^|\s)#(?:\s|$)|^\s*#", line)[0].split("=>")]
            if sides == [[]]:
                continue
            if len(sides) > 2 or not all(sides) or sum(map(len, sides)) < 2:
                raise ValueError(f"line {number} must be `a, b, c` or `a => b, c`")
            for phrase in sides[0]:
                if not 0 < len(tokens := _TOKEN.findall(phrase)) <= _MAX_PHRASE_WORDS:
                    raise ValueError(f"{phrase!r} in line {number} must have 1 to {_MAX_PHRASE_WORDS} words")
                self._others["".join(map(_key, tokens))] += (other for other in sides[-1] if other != phrase)

    def wordings(self, query: str) -> list[str]:
        """The query, then the query with one phrase replaced, for each of its synonyms."""
        wordings, most = {query: None}, min(MAX_WORDINGS, 1 + _MAX_ADDED_CHARACTERS // max(1, len(query)))
        for start, end, others in self._matches(query) if self._others else ():
            wordings |= dict.fromkeys(query[:start] + other + query[end:] for other in others[:most])
            if len(wordings) >= most:
                break
        return list(wordings)[:most]

    def _matches(self, query: str) -> Iterator[tuple[int, int, list[str]]]:
        """The longest phrase at each place. Spaces do not count, since Korean sets them freely."""
        tokens = list(_TOKEN.finditer(query))
        keys, done = [_key(token[0]) for token in tokens], 0
        for first, token in enumerate(tokens):
            for last in reversed(range(first, min(first + _MAX_PHRASE_WORDS, len(tokens)))) if first >= done else ():
                phrase = "".join(keys[first : last + 1])
                cuts = [cut for cut in range(4) if not cut or _PARTICLE.fullmatch(keys[last][-cut:])]
                cut = next((cut for cut in cuts if phrase[: len(phrase) - cut] in self._others), None)
                end = tokens[last].end() - (cut or 0)
                if cut is not None and without_function_words(query[token.start() : end]).strip():
                    yield token.start(), end, self._others[phrase[: len(phrase) - cut]]
                    done = last + 1
                    break


class SynonymFile:
    """Reads the file again when it has changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read: tuple[object, Synonyms] = (None, Synonyms())

    def current(self) -> Synonyms:
        try:
            status = self._path.stat()
            stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
            if self._read[0] != stamp:
                self._read = (stamp, Synonyms(decode(self._path.read_bytes())))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            advice = "Correct it, or `synonyms` in the collection's search settings."
            raise UsageError(f"The synonym file {self._path} cannot be used: {cause}. {advice}") from None
        return self._read[1]


def _phrases(side: str) -> list[str]:
    phrases = (" ".join(phrase.replace("\\,", ",").split()).strip('"') for phrase in _COMMA.split(side))
    return [phrase for phrase in phrases if phrase]


def _key(token: str) -> str:
    return token if CJK.match(token) else "".join(words(plain(token))) + token[len(token.rstrip("+#")) :]
