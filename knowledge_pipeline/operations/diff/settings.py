"""Compares two nested mappings, such as contracts or metadata."""

from typing import Any

from msgspec import Struct


class Setting(Struct, frozen=True):
    name: str
    before: Any
    after: Any


def differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[Setting]:
    found = []
    for name in dict.fromkeys([*old, *new]):
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) or isinstance(after, dict):
            found += differences(before or {}, after or {}, f"{prefix}{name}.")
        elif before != after:
            found.append(Setting(prefix + name, before, after))
    return found
