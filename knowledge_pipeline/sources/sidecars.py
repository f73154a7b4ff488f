"""Which sidecar belongs to which file. Any letter case counts, since missing one would leak."""

from collections.abc import Iterable

from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.model.metadata import SIDECAR_SUFFIX


def described(path: str) -> str | None:
    """The name that a sidecar describes, or None for any other file."""
    lowered = path.lower()
    return lowered.removesuffix(SIDECAR_SUFFIX) if lowered.endswith(SIDECAR_SUFFIX) else None


def names_of(path: str) -> Iterable[str]:
    """`a.pdf` takes `a.pdf.metadata.json` or `a.metadata.json`."""
    lowered = path.lower()
    return dict.fromkeys((lowered, lowered.rpartition(".")[0]))


def require_no_sidecar(path: str, beside: Iterable[str]) -> None:
    """For bytes that are newer than their listing, which may have missed the sidecar that was written for them."""
    if not set(names_of(path)).isdisjoint(map(described, beside)):
        raise SourceError("it changed while it was being captured, and its sidecar may have too")
