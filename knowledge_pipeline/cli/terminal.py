"""Writing to the terminal. Users' text stays text: it can hold no escape sequence."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import msgspec
import typer

from knowledge_pipeline.model.words import count as count

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
STATUS_COLOURS = {"passed": "green", "warned": "yellow", "failed": "red"}


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(*parts: str | tuple[str, str]) -> None:
    """One line. A part is text, or text and its style: a colour, `bold` or `dim`."""
    styled = (printable(part) if isinstance(part, str) else _style(printable(part[0]), part[1]) for part in parts)
    typer.echo("".join(styled))


def _style(text: str, style: str) -> str:
    if style in ("bold", "dim"):
        return typer.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return typer.style(text, style)


def say_some(lines: Sequence[str], most: int | None, indent: str = "    ") -> None:
    for line in lines[:most]:
        say(indent, line)
    if most is not None and len(lines) > most:
        say(indent, (f"and {len(lines) - most:,} more", "dim"))


def print_json(value: Any, *, one_line: bool = False) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=0 if one_line else 2) + b"\n")
    sys.stdout.flush()
