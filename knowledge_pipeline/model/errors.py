"""Errors that are meant for people. Each message names the cause and what to do next."""

import difflib
from collections.abc import Iterable


class PipelineError(Exception):
    """The work failed."""

    exit_status = 1


class UsageError(PipelineError):
    """The command or the configuration is wrong."""

    exit_status = 2


class NotFound(PipelineError):
    """No such thing, or none that the caller may read. The two look the same on purpose."""


class ReleaseRefused(PipelineError):
    """A generation may not be published until a person decides."""

    exit_status = 3


class SourceError(PipelineError):
    """A source, or one object in it, cannot be read."""


class ParseError(PipelineError):
    """One document cannot be parsed. It is quarantined, and the run goes on."""

    def __init__(self, error_class: str, message: str, next_action: str, retryable: bool = False) -> None:
        super().__init__(error_class, message, next_action, retryable)  # all of them, so that it can be pickled
        self.error_class = error_class
        self.message = message
        self.next_action = next_action
        self.retryable = retryable

    def __str__(self) -> str:
        return self.message


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the nearest known word, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Known: {', '.join(names) or 'none'}."
