"""Which sidecar belongs to which file. Any letter case counts, since missing one would leak."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.metadata import SIDECAR_SUFFIX

LATENCY = timedelta(seconds=5)  # by which a date may be off from the moment that it stands for
_NEARLY = re.compile(
    r"(?P<before>.+?)[ ._-]*(?:me[tad]{2,4}[ ._-]?[tad]{2,4}|[ ._-]meta)(?![a-z]).*"  # `metadata`, however it is typed
    r"|(?P<whole>.+\.\w+)\.(?:jsonc?|ya?ml)"
)
_SURELY = re.compile(r"metadata\b.*\.json|\.\w+\.metadata\.txt$", re.I)
_COPY_MARK = re.compile(r" ?\([^)]*\)| - copy| copy")


def described(path: str) -> str | None:
    """The name that a sidecar describes, or None for any other file."""
    lowered = path.lower()
    return lowered.removesuffix(SIDECAR_SUFFIX) if lowered.endswith(SIDECAR_SUFFIX) else None


def names_of(path: str) -> Iterable[str]:
    """`a.pdf` takes `a.pdf.metadata.json` or `a.metadata.json`."""
    lowered = path.lower()
    return dict.fromkeys((lowered, lowered.rpartition(".")[0]))


def meant_for(path: str) -> list[str]:
    """The names that a file may have been meant to describe, if it is called nearly like a sidecar."""
    folder, slash, name = path.lower().rpartition("/")
    if not (found := _NEARLY.fullmatch(name)):
        return []
    stem = _COPY_MARK.sub("", found["before"] or found["whole"]).removeprefix(".")
    return [folder + slash + stem]


def is_surely_sidecar(path: str) -> bool:
    """`pay.md.metadata.json.txt` is no document, whereas `pay-metadata.txt` may well be one."""
    return bool(_SURELY.search(path.rpartition("/")[2]))


class _Look(NamedTuple):
    at: datetime
    state: object
    described: set[str | None]


class SecondLook:
    """For bytes that are newer than their listing, which may have missed the sidecar that was written for them.

    One look at a folder serves every file that was written well before it, so a mass change lists it only a few times.
    """

    def __init__(self, names_in: Callable[[str], Iterable[str]]) -> None:
        self._names_in = names_in
        self._looks: dict[str, _Look] = {}

    def require_no_sidecar(
        self, folder: str, name: str, written: datetime, now: datetime, state: object = None
    ) -> None:
        """A look is not used again once the folder's `state` is another."""
        look = self._looks.get(folder)
        if not (look and written < look.at - LATENCY and look.state == state):
            look = self._looks[folder] = _Look(now, state, set(map(described, self._names_in(folder))))
        if not look.described.isdisjoint(names_of(name)):
            raise SourceError("it changed while it was being captured, and its sidecar may have too")
