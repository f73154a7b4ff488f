"""`[sources.NAME]` and its rules."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from msgspec import Struct, field

from knowledge_pipeline.model.access import Access
from knowledge_pipeline.model.globs import covers, covers_folder, matches, may_reach
from knowledge_pipeline.model.metadata import Fields
from knowledge_pipeline.settings.types import Seconds

EXCLUDED, NOT_INCLUDED = "matches `exclude`", "does not match `include`"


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
    completion_marker: str | None = None  # the file that an export writes last
    inbox: str | None = None  # events beside the files
    list_every_minutes: Seconds = 0  # in between, a bucket is listed only where its events point
    content: str | None = None  # the folder or S3 prefix that an event's `ref` lies in
    branch: str | None = None
    options: dict[str, Any] = {}  # for a third-party source

    def __post_init__(self) -> None:
        if self.events_only and (self.inbox or self.completion_marker or not self.inbox_uri):
            raise ValueError(
                'a `uri` such as "inbox:FOLDER" names the inbox, and takes no `inbox` or `completion_marker`'
            )
        if self.content and not self.events_only:
            raise ValueError('`content` is for a source whose `uri` is "inbox:FOLDER"')
        if self.branch and not self.uri.startswith("git:"):
            raise ValueError('`branch` is for a source whose `uri` is "git:REPOSITORY"')
        if self.list_every_minutes and not (self.inbox and self.uri.startswith("s3://")):
            raise ValueError("`list_every_minutes` is for an S3 source with an `inbox`")

    def rules_for(self, path: str, *, any_depth: bool = False) -> list[Rule]:
        """With `any_depth`, a pattern such as `*.txt` is read as meaning every folder."""
        return [rule for rule in self.rules if (covers if any_depth else matches)(path, [rule.match])]

    def access_under(self, rules: Sequence[Rule]) -> Access:
        allows = [rule.allow for rule in rules if rule.allow is not None]
        return Access.of(allows[-1] if allows else self.allow, (*self.deny, *(p for r in rules for p in r.deny)))

    def access_at(self, path: str) -> Access:
        """What the settings alone give a file, in the narrower reading of their patterns."""
        readings = (self.rules_for(path), self.rules_for(path, any_depth=True))
        return reduce(Access.narrowed_to, map(self.access_under, readings))

    def why_left_out(self, path: str) -> str | None:
        """A folder's path ends in `/`, and it is left out only if all that may lie in it is."""
        folder = path.removesuffix("/") if path.endswith("/") else None
        if self.exclude and (covers_folder(folder, self.exclude) if folder else covers(path, self.exclude)):
            return EXCLUDED
        if self.include != ("**",) and not (may_reach(folder, self.include) if folder else matches(path, self.include)):
            return NOT_INCLUDED
        return None

    @property
    def events_only(self) -> bool:
        return self.uri.startswith("inbox:")

    @property
    def inbox_uri(self) -> str | None:
        return self.uri.removeprefix("inbox:") if self.events_only else self.inbox
