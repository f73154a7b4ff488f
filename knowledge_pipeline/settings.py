"""`knowledge.toml`: its shape, and loading it with errors that a person can act on."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct, field
from msgspec.inspect import DictType, StructType, Type, VarTupleType, type_info
from wcmatch import glob

from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.model.metadata import Fields
from knowledge_pipeline.model.text import decode, normalize

CONFIG_FILE = "knowledge.toml"
DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}")  # names become partition values and index names

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


@cache
def _matcher(pattern: str) -> "glob.WcMatcher[str]":
    stem = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./").strip("/")
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.IGNORECASE | glob.FORCEUNIX
    # The escaped form lets a folder such as `[HR] pay` be named as it is.
    literal = glob.escape(stem.removesuffix("/**"), unix=True)
    return glob.compile([stem, f"{stem}/**", literal, f"{literal}/**"], flags=flags)


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Globs are relative to the source and ignore letter case. One that names a folder matches all beneath it."""
    return any(_matcher(pattern).match(path) for pattern in patterns)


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


class ClassSettings(Struct, frozen=True):
    critical: bool = False
    withdraw_stale_after_hours: Seconds | None = None


class GateSettings(Struct, frozen=True):
    quarantine_share: Share = 0.10
    quarantine_count: Annotated[int, Meta(ge=0)] = 3
    retrieval_tolerance: Share = 0.05
    freshness_minutes: Seconds = 15
    expectations: str | None = None


class CollectionSettings(Struct, frozen=True):
    tenant: str = "default"
    gold: str | None = None
    classes: dict[str, ClassSettings] = {}
    gates: GateSettings = GateSettings()


class EncoderSettings(Struct, frozen=True):
    model: str = DEFAULT_MODEL
    revision: str | None = None
    query_prompt: str | None = None
    document_prompt: str | None = None


class ChunkSettings(Struct, frozen=True):
    max_tokens: Annotated[int, Meta(ge=32, le=8192)] = 512


class ParseSettings(Struct, frozen=True):
    max_file_mb: Positive = 200
    timeout_seconds: Annotated[float, Meta(gt=0)] = 300


class ReleaseSettings(Struct, frozen=True):
    keep: Annotated[int, Meta(ge=2)] = 3
    min_interval_seconds: Seconds = 0


class Settings(Struct, frozen=True, kw_only=True):
    store: str = ".knowledge"
    index: str = "embedded"
    timezone: str = "UTC"
    encoder: EncoderSettings = EncoderSettings()
    chunking: ChunkSettings = ChunkSettings()
    parsing: ParseSettings = ParseSettings()
    releases: ReleaseSettings = ReleaseSettings()
    collections: dict[str, CollectionSettings]
    sources: dict[str, SourceSettings]
    file: str = field(default=CONFIG_FILE, name="")  # where it was loaded from; not a key of the file

    def resolve(self, path: str) -> Path:
        return (Path(self.file).parent / Path(path).expanduser()).resolve()

    @property
    def local_state(self) -> Path:
        """For what must be on this machine's disk: the embedded index and Dagster's run history."""
        return self.resolve(".knowledge" if "://" in self.store else self.store)

    def tenant_of(self, source: str) -> str:
        return self.collections[self.sources[source].collection].tenant

    def sources_of(self, collection: str) -> list[str]:
        return [name for name, source in self.sources.items() if source.collection == collection]

    def collection(self, name: str | None) -> str:
        """The named collection, or the only one."""
        if name is None and len(self.collections) == 1:
            return next(iter(self.collections))
        if name is None:
            raise UsageError(f"There are several collections: name one of {', '.join(self.collections)}.")
        if name not in self.collections:
            raise UsageError(f"Unknown collection {name!r}. {suggest(name, self.collections)}")
        return name


def load_settings(path: str | os.PathLike[str] | None = None) -> Settings:
    file = Path(path or os.environ.get("KP_CONFIG") or CONFIG_FILE).expanduser().absolute()
    if file.is_dir():
        file /= CONFIG_FILE
    try:
        given = tomllib.loads(normalize(decode(file.read_bytes())))
        _check_keys(given, type_info(Settings), "")
        settings = msgspec.convert({**given, "": str(file)}, Settings)
        _check_values(settings)
    except FileNotFoundError:
        raise UsageError(f"{file} does not exist. Run `kp init FOLDER`, or name a file with --config.") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: {error}") from None
    return settings


def _check_keys(value: Any, kind: Type, where: str) -> None:
    """Names the table of a wrong key, which msgspec's own messages leave out."""
    if isinstance(kind, StructType) and isinstance(value, dict):
        known = {entry.encode_name: entry for entry in kind.fields if entry.encode_name}
        table = f"[{where.lstrip('.')}]" if where else "the top level"
        for key, item in value.items():
            if key not in known:
                raise ValueError(f"unknown key {key!r} in {table}. {suggest(key, known)}")
            if isinstance(known[key].type, VarTupleType) and isinstance(item, str):
                raise ValueError(f'`{key}` in {table} is a list: write {key} = ["{item}"].')
            _check_keys(item, known[key].type, f"{where}.{key}")
        for key, entry in known.items():
            if entry.required and key not in value:
                hint = ' Say who may read it, such as allow = ["everyone"].' if key == "allow" else ""
                raise ValueError(f"{table} needs `{key}`.{hint}")
    elif isinstance(kind, DictType) and isinstance(value, dict):
        for key, item in value.items():
            _check_keys(item, kind.value_type, f"{where}.{key}")
    elif isinstance(kind, VarTupleType) and isinstance(value, list):
        for item in value:
            _check_keys(item, kind.item_type, where)


def _check_values(settings: Settings) -> None:
    _check_names("collection", settings.collections)
    _check_names("source", settings.sources)
    _check_names("tenant", {collection.tenant: None for collection in settings.collections.values()})
    try:
        ZoneInfo(settings.timezone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown timezone {settings.timezone!r}. Use an IANA name such as 'Asia/Seoul'.") from None
    if settings.index != "embedded" and not settings.index.startswith(("http://", "https://")):
        raise ValueError('`index` is "embedded" or the http(s) address of OpenSearch.')
    for name, source in settings.sources.items():
        if source.collection not in settings.collections:
            hint = suggest(source.collection, settings.collections)
            raise ValueError(f"[sources.{name}] names the unknown collection {source.collection!r}. {hint}")
        holders: list[SourceSettings | Rule] = [source, *source.rules]
        for holder in holders:
            for principal in (*(holder.allow or ()), *holder.deny):
                if not principal or principal != principal.strip():
                    raise ValueError(f"[sources.{name}] has the principal {principal!r}: remove the spaces.")
        if source.version_pattern:
            try:
                groups = re.compile(source.version_pattern).groupindex
            except re.error as error:
                raise ValueError(f"`version_pattern` in [sources.{name}] is no regular expression: {error}") from None
            if not {"id", "revision"} <= groups.keys():
                raise ValueError(f"`version_pattern` in [sources.{name}] needs (?P<id>...) and (?P<revision>...).")


def _check_names(what: str, names: Mapping[str, object]) -> None:
    if not names:
        raise ValueError(f"there is no {what}. `kp init FOLDER` writes an example.")
    for name in names:
        if not _NAME.fullmatch(name):
            raise ValueError(f"the {what} name {name!r} must be 1 to 48 ASCII letters, digits, '-' or '_'.")
    if len({name.lower() for name in names}) < len(names):
        raise ValueError(f"two {what} names differ only in letter case.")
