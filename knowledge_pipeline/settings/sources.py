"""`[sources.NAME]` and its rules."""

from typing import Literal

from msgspec import Struct, field

from knowledge_pipeline.model.metadata import Fields


class Rule(Struct, frozen=True):
    match: str
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    title: str | None = None
    url: str | None = None
    owner: str | None = None
    business_class: str | None = field(default=None, name="class")
    tags: tuple[str, ...] = ()
    fields: Fields = {}


class SourceSettings(Struct, frozen=True):
    collection: str
    uri: str
    allow: tuple[str, ...]
    deny: tuple[str, ...] = ()
    include: tuple[str, ...] = ("**",)
    exclude: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    require_sidecar: bool = False
    version_pattern: str | None = None
    authority: int = 0  # among copies of one text, the source with the highest is preferred
    pdf_parser: Literal["fast", "docling"] = "fast"
