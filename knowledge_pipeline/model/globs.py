"""How patterns in the settings and on the command line match paths."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache

from wcmatch import glob
from wcmatch._wcparse import PatternLimitException

from knowledge_pipeline.model.errors import UsageError

_WILDCARD = re.compile(r"[*?\[{]")


@cache
def _matcher(pattern: str) -> glob.WcMatcher[str]:
    stem = _stem(pattern)
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.IGNORECASE | glob.FORCEUNIX
    # The escaped form lets a folder such as `[HR] pay` be named as it is.
    literal = glob.escape(stem.removesuffix("/**"), unix=True)
    try:
        return glob.compile([stem, f"{stem}/**", literal, f"{literal}/**"], flags=flags)
    except PatternLimitException:
        raise UsageError(f"The braces in {pattern!r} stand for too many names. Use * or [0-9] instead.") from None


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Globs are relative to the source and ignore letter case. One that names a folder matches all beneath it."""
    return any(_matcher(pattern).match(path) for pattern in patterns)


def covers(path: str, patterns: Iterable[str]) -> bool:
    """For patterns that take something away. One that has no `/` inside, such as `*.txt`, counts at any depth."""
    return any(
        _matcher(pattern).match(path) or (_is_bare(pattern) and any(map(_matcher(pattern).match, path.split("/"))))
        for pattern in patterns
    )


def covers_folder(folder: str, patterns: Collection[str]) -> bool:
    """Whether they cover whatever may lie in it: here, two names that nobody gives a file."""
    return all(covers(f"{folder}/{name}", patterns) for name in ("\x01", "\x01\x02\x03"))


def may_reach(folder: str, patterns: Iterable[str]) -> bool:
    """False only if it is certain that they match nothing in the folder."""
    inside = f"{folder.casefold()}/"
    starts = (fixed_start(pattern).casefold() for pattern in patterns)
    return any(inside.startswith(start) or start.startswith(inside) for start in starts)


def fixed_start(pattern: str) -> str:
    """What every path that it `matches` begins with, letter case aside."""
    return _WILDCARD.split(_stem(pattern), maxsplit=1)[0].removesuffix("/")


def has_wildcard(pattern: str) -> bool:
    return bool(_WILDCARD.search(pattern))


def _stem(pattern: str) -> str:
    return unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./").strip("/")


def _is_bare(pattern: str) -> bool:
    return "/" not in pattern.replace("\\", "/").rstrip("/")
