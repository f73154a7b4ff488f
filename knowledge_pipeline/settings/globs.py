"""How patterns in the settings and on the command line match paths."""

import unicodedata
from collections.abc import Iterable
from functools import cache

from wcmatch import glob
from wcmatch._wcparse import PatternLimitException

from knowledge_pipeline.model.errors import UsageError


@cache
def _matcher(pattern: str) -> glob.WcMatcher[str]:
    stem = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./").strip("/")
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
