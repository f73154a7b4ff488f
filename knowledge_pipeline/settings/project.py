"""`knowledge.toml`: its shape, and loading it with errors that a person can act on."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct, field
from msgspec.inspect import DictType, StructType, Type, UnionType, VarTupleType, type_info

from knowledge_pipeline.model.access import require_one_name
from knowledge_pipeline.model.errors import UsageError, suggest
from knowledge_pipeline.model.text import decode, normalize
from knowledge_pipeline.settings.automation import AutomationSettings
from knowledge_pipeline.settings.collections import CollectionSettings
from knowledge_pipeline.settings.encoder import ChunkSettings, EncoderSettings
from knowledge_pipeline.settings.opensearch import OpenSearchSettings, check_address
from knowledge_pipeline.settings.parsing import ParseSettings
from knowledge_pipeline.settings.ray import RaySettings
from knowledge_pipeline.settings.releases import AlertSettings, ReleaseSettings, RetentionSettings
from knowledge_pipeline.settings.server import ServerSettings
from knowledge_pipeline.settings.sources import Rule, SourceSettings

CONFIG_FILE = "knowledge.toml"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}")  # names become partition values and index names


class Settings(Struct, frozen=True, kw_only=True):
    store: str = ".knowledge"
    index: str = "embedded"
    timezone: str = "UTC"
    encoder: EncoderSettings = EncoderSettings()
    chunking: ChunkSettings = ChunkSettings()
    parsing: ParseSettings = ParseSettings()
    ray: RaySettings | None = None
    releases: ReleaseSettings = ReleaseSettings()
    retention: RetentionSettings = RetentionSettings()
    alerts: AlertSettings = AlertSettings()
    opensearch: OpenSearchSettings = OpenSearchSettings()
    automation: AutomationSettings = AutomationSettings()
    server: ServerSettings = ServerSettings()
    collections: dict[str, CollectionSettings]
    sources: dict[str, SourceSettings]
    file: str = field(default=CONFIG_FILE, name="")  # where it was loaded from; not a key of the file

    def resolve(self, path: str) -> Path:
        """The file's text is composed when it is read, and a name that came from a Mac may be decomposed on disk."""
        spellings = dict.fromkeys((path, unicodedata.normalize("NFD", path)))
        places = [Path(self.file).parent / expanded(name) for name in spellings]
        return next(filter(os.path.exists, places), places[0]).resolve()

    @property
    def local_state(self) -> Path:
        """For what must be on this machine's disk: the embedded index and Dagster's run history."""
        return self.resolve(".knowledge" if "://" in self.store else self.store)

    def tenant_of(self, source: str) -> str:
        return self.collections[self.sources[source].collection].tenant

    def sources_of(self, collection: str) -> list[str]:
        return [name for name, source in self.sources.items() if source.collection == collection]

    def chosen(self, collection: str | None) -> list[str]:
        """The named collection, or all."""
        return [self.collection(collection)] if collection else list(self.collections)

    def collection(self, name: str | None) -> str:
        """The named collection, or the only one."""
        if name is None and len(self.collections) == 1:
            return next(iter(self.collections))
        if name is None:
            raise UsageError(f"There are several collections: name one of {', '.join(self.collections)}.")
        if name not in self.collections:
            raise UsageError(f"Unknown collection {name!r}. {suggest(name, self.collections)}")
        return name


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's fails on a folder such as `~old`


def config_file(path: str | os.PathLike[str] | None) -> Path:
    file = expanded(path or os.environ.get("KP_CONFIG") or CONFIG_FILE)
    return file / CONFIG_FILE if file.is_dir() else file


def load_settings(path: str | os.PathLike[str] | None = None) -> Settings:
    file = config_file(path).absolute()
    try:
        given = tomllib.loads(normalize(decode(file.read_bytes())))
        _check_keys(given, type_info(Settings), "")
        settings = msgspec.convert({**given, "": str(file)}, Settings)
        _check_values(settings)
    except FileNotFoundError:
        raise UsageError(f"{file} does not exist. Run `kp init FOLDER`, or name a file with --config.") from None
    except (OSError, ValueError) as error:
        escape = isinstance(error, tomllib.TOMLDecodeError) and re.search("hex value|Unescaped", str(error))
        hint = ". Write a path with / or in 'single quotes'." if escape else ""
        raise UsageError(f"{file}: {error}{hint}") from None
    return settings


def _check_keys(value: Any, kind: Type, where: str) -> None:
    """Names the table of a wrong key, which msgspec's own messages leave out."""
    if isinstance(kind, UnionType):
        for member in kind.types:
            _check_keys(value, member, where)
    elif isinstance(kind, StructType) and isinstance(value, dict):
        known = {entry.encode_name: entry for entry in kind.fields if entry.encode_name}
        table = f"[{where.lstrip('.')}]" if where else "the top level"
        for key, item in value.items():
            if key not in known:
                raise ValueError(f"unknown key {key!r} in {table}. {suggest(key, known)}")
            if isinstance(known[key].type, VarTupleType) and isinstance(item, str):
                raise ValueError(f'`{key}` in {table} is a list: write {key} = ["{item}"].')
            if isinstance(known[key].type, VarTupleType) and isinstance(item, dict):
                raise ValueError(f"`{key}` in {table} is a list. Rules take double brackets: [[sources.NAME.rules]].")
            _check_keys(item, known[key].type, f"{where}.{key}")
        for key, entry in known.items():
            if entry.required and key not in value:
                hint = ' Say who may read it, such as allow = ["everyone"].' if key == "allow" else ""
                hint = hint if where else " `kp init FOLDER` writes an example."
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
    except KeyError, ValueError, OSError:
        raise ValueError(f"unknown timezone {settings.timezone!r}. Use an IANA name such as 'Asia/Seoul'.") from None
    if settings.index != "embedded" and not settings.index.startswith(("http://", "https://")):
        raise ValueError('`index` is "embedded" or the http(s) address of OpenSearch.')
    if settings.index != "embedded":
        check_address(settings.index)
    if settings.local_state == settings.resolve("."):
        raise ValueError('`store` needs a folder of its own, such as ".knowledge".')
    for name, source in settings.sources.items():
        _check_source(settings, name, source)
    for key in settings.server.keys.values():
        for principal in key.principals:
            require_one_name(principal)


def _check_source(settings: Settings, name: str, source: SourceSettings) -> None:
    if source.collection not in settings.collections:
        hint = suggest(source.collection, settings.collections)
        raise ValueError(f"[sources.{name}] names the unknown collection {source.collection!r}. {hint}")
    if "://" not in source.uri and settings.resolve(source.uri) == settings.local_state:
        raise ValueError(f'the store is the folder of [sources.{name}]. Give it its own, such as ".knowledge".')
    holders: list[SourceSettings | Rule] = [source, *source.rules]
    for holder in holders:
        for principal in (*(holder.allow or ()), *holder.deny):
            if not principal or principal != principal.strip():
                raise ValueError(f"[sources.{name}] has the principal {principal!r}: remove the spaces.")
            try:
                require_one_name(principal)
            except ValueError as error:
                raise ValueError(f'in [sources.{name}], {error}, as in ["user:kim", "user:park"].') from None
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
