"""Errors that are meant for people. Each message names the cause and what to do next."""

import difflib
import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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


class InputRejected(PipelineError):
    """The encoder refuses a request for what it holds."""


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


def as_pipeline_error(error: Exception) -> PipelineError | None:
    """None for what looks like a fault of the program. polars reads lazily, so its errors turn up anywhere."""
    if isinstance(error, PipelineError):
        return error
    cause = " ".join(str(error).split())[:500].rstrip(".")
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        return PipelineError(f"The disk is full: {cause}. Free some space, and run again.")
    if type(error).__module__.startswith("polars") and type(error).__name__ == "ComputeError":
        return PipelineError(f"A table of the store cannot be read: {cause}. `kp verify` names any damaged file.")
    return PipelineError(str(error)) if isinstance(error, OSError) else None


@contextmanager
def pipeline_errors() -> Iterator[None]:
    """Gives a caller in Python the error that `kp` would print. It also serves as a decorator."""
    try:
        yield
    except PipelineError:
        raise
    except Exception as error:
        if failure := as_pipeline_error(error):
            raise failure from error
        raise


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the nearest known word, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Known: {', '.join(names) or 'none'}."
