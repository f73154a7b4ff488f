"""Paths are compared in composed Unicode, however a disk, a repository or a bucket spells them."""

import os
import unicodedata

from knowledge_pipeline.sources.base import SourceObject

SECOND = " (second spelling)"


def readable_name(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def add_listed(objects: dict[str, SourceObject], item: SourceObject) -> None:
    if item.path in objects:
        reason = "another file has the same name in another Unicode form"
        item = SourceObject(path=item.path + SECOND, key=item.key, revision="", excluded=reason)
    objects[item.path] = item
