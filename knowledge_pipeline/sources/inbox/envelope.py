"""Reads one event: a CloudEvent, or a record of an S3 event notification."""

import base64
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from knowledge_pipeline.model.clock import parse_time
from knowledge_pipeline.model.errors import suggest
from knowledge_pipeline.model.metadata import SIDECAR_KEYS, read_json, sidecar_of
from knowledge_pipeline.settings import SourceSettings
from knowledge_pipeline.sources.places import in_bucket

_CONTENT = ("text", "base64", "ref")
_ACCESS = frozenset(("allow", "deny"))
_TAKES = {
    "upsert": SIDECAR_KEYS | {"path", "sha256", *_CONTENT},
    "delete": frozenset({"path"}),
    "move": SIDECAR_KEYS | {"path"},
    "restore": SIDECAR_KEYS | {"path"},
    "access": _ACCESS,
    "metadata": SIDECAR_KEYS,
}
_ALSO_CALLED = {"acl_changed": "access", "access_changed": "access", "metadata_changed": "metadata"}
_RESTRICTING = ("allow", "deny", "status", "valid_to")
_MAX_NAME = 2048


class Change(NamedTuple):
    kind: str
    subject: str
    sequence: int | None  # None for an S3 notification, which only says where to look
    time: datetime | None
    data: dict[str, Any]
    sent_id: str | None = None


class Remains(NamedTuple):
    """What can still be made out of a malformed event."""

    sent_id: str | None
    subjects: list[str]
    sequence: int | None
    aspects: list[str]  # those in which it may have meant to take something away


def unwrap(given: Any) -> Iterator[Any]:
    """The events in a batch, in an S3 notification, or in the SNS or SQS message around one."""
    if isinstance(given, list):
        for item in given:
            yield from unwrap(item)
    elif not isinstance(given, dict) or "specversion" in given:
        yield given
    elif isinstance(inner := given.get("Records") or given.get("Messages"), list):
        yield from unwrap(inner)
    elif isinstance(inner := given.get("Message") or given.get("Body") or given.get("body"), str):
        yield from unwrap(read_json(inner))
    else:
        yield given


def read_event(given: Any, source: SourceSettings, timezone: str) -> Change | None:
    """None for an S3 notification of no concern to this source. Raises ValueError for a malformed event."""
    if not isinstance(given, dict):
        raise ValueError("it must be a JSON object")
    if "s3" in given or given.get("Event") == "s3:TestEvent":
        return _s3_record(given, source)
    if given.get("specversion") != "1.0":
        raise ValueError('`specversion` must be "1.0"')
    for attribute in ("id", "source", "type"):
        _name(given.get(attribute), attribute)
    if (kind := _kind(given)) not in _TAKES:
        raise ValueError(f"its `type` ends in the unknown {kind!r}. {suggest(kind, _TAKES)}")
    if (sequence := _sequence(given.get("sequence"))) is None:
        raise ValueError("`sequence` must be a whole number that grows with each change")
    if "data_base64" in given:
        raise ValueError("`data_base64` is not read: put the bytes in `data.base64`")
    if misplaced := next((key for key in _RESTRICTING if key in given), None):
        raise ValueError(f"`{misplaced}` belongs in `data`")
    subject = _subject(given.get("subject"), source)
    data = _data(kind, {} if given.get("data") is None else given["data"], source, timezone)
    if kind == "upsert" and source.events_only and "path" not in data:
        clean_path(subject, "subject")  # it stands for the path until an event gives one
    time = parse_time(_name(given["time"], "time"), timezone) if given.get("time") else None
    return Change(kind, subject, sequence, time, data, _name(given["id"], "id"))


def inline_content(data: dict[str, Any]) -> bytes | None:
    if "text" in data:
        return str(data["text"]).encode(errors="replace")
    return base64.b64decode("".join(data["base64"].split()), validate=True) if "base64" in data else None


def clean_path(given: Any, what: str) -> str:
    """One spelling for each path, so that no other can slip past a rule."""
    path = unicodedata.normalize("NFC", _name(given, what)).replace("\\", "/").removeprefix("./").strip("/")
    if {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"`{what}` must be a path inside the source, with no empty part, `.` or `..`")
    return path


def remains(given: Any, source: SourceSettings) -> Remains:
    given = given if isinstance(given, dict) else {}
    kind, data = _kind(given), given.get("data") or {}
    understood = kind in _TAKES and isinstance(data, dict) and data.keys() <= _TAKES["upsert"]
    if understood and given.keys().isdisjoint((*_RESTRICTING, "data_base64")):
        aspects = [key for key in _RESTRICTING if key in data]
        aspects += ["live"] * (kind == "delete") + ["path"] * (kind == "move" and source.events_only)
        aspects += ["allow"] * (kind == "access" and not aspects)
    else:
        aspects = ["allow", *["deny"] * ("deny" in given or (isinstance(data, dict) and "deny" in data))]
    subjects = _readable(partial(_subject, source=source), [given.get("subject")])
    sent_ids = _readable(partial(_name, what="id"), [given.get("id")])
    return Remains(next(iter(sent_ids), None), subjects, _sequence(given.get("sequence")), aspects)


def remains_of_line(line: bytes, source: SourceSettings) -> Remains:
    """For a line that is not JSON."""

    def values(key: bytes) -> list[bytes]:
        return re.findall(rb'"%b"\s*:\s*("(?:[^"\\]|\\.){1,%d}"|\d+)' % (key, _MAX_NAME), line)

    subjects = _readable(lambda text: _subject(read_json(text), source), values(b"subject"))
    sent_ids = _readable(lambda text: _name(read_json(text), "id"), values(b"id"))
    return Remains(next(iter(sent_ids), None), subjects, None, ["allow", *["deny"] * (b'"deny"' in line)])


def _readable(read: Callable[[Any], str], values: list[Any]) -> list[str]:
    found = []
    for value in values:
        with suppress(ValueError):
            found.append(read(value))
    return found


def _subject(given: Any, source: SourceSettings) -> str:
    if source.events_only:
        return unicodedata.normalize("NFC", _name(given, "subject"))
    return clean_path(given, "subject")


def _name(given: Any, what: str) -> str:
    text = str(given) if type(given) is int else given
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"it needs `{what}`, as text")
    if len(text) > _MAX_NAME or re.search("[\x00-\x1f\ud800-\udfff]", text):
        raise ValueError(f"`{what}` must be at most {_MAX_NAME} characters, with no control character")
    return text


def _kind(given: dict[str, Any]) -> str:
    kind = str(given.get("type")).rpartition(".")[2].lower()
    return _ALSO_CALLED.get(kind, kind)


def _sequence(given: Any) -> int | None:
    if type(given) is float and given.is_integer() and given < 2**53:  # as a data frame writes it
        given = int(given)
    digits = str(given) if type(given) in (int, str) else ""
    return int(digits) if re.fullmatch("[0-9]{1,40}", digits) else None


def _data(kind: str, data: Any, source: SourceSettings, timezone: str) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise ValueError("`data` must be a JSON object")
    for key in data:
        if key not in _TAKES[kind]:
            raise ValueError(f"`data` has the key {key!r}, unknown for `{kind}`. {suggest(key, _TAKES[kind])}")
    sidecar_of({key: value for key, value in data.items() if key in SIDECAR_KEYS}, timezone)
    if kind == "access" and all(data.get(key) is None for key in _ACCESS):
        raise ValueError("`data` needs `allow` or `deny`")
    carried = [key for key in _CONTENT if key in data]
    if carried and not source.events_only:
        raise ValueError(f"`{carried[0]}` is not allowed: this source reads content from its `uri`")
    if kind == "upsert" and source.events_only and len(carried) != 1:
        raise ValueError("`data` needs exactly one of `text`, `base64` and `ref`")
    if any(not isinstance(data.get(key, ""), str) for key in (*_CONTENT, "sha256")):
        raise ValueError("`text`, `base64`, `ref` and `sha256` must be text")
    try:
        inline_content(data)
    except ValueError as error:
        raise ValueError(f"`base64` cannot be decoded ({error})") from None
    cleaned = {key: value for key, value in data.items() if not (key == "deny" and value is None)}
    if "ref" in data:
        if not source.content:
            raise ValueError("`ref` needs `content`, the folder or S3 prefix that it lies in, in the source's settings")
        if data["ref"].startswith("/") or "://" in data["ref"]:
            raise ValueError("`ref` must be relative to the source's `content`")
        clean_path(data["ref"], "ref")
    if "path" in data or kind == "move":
        cleaned["path"] = clean_path(data.get("path"), "path")
    return cleaned


def _s3_record(given: dict[str, Any], source: SourceSettings) -> Change | None:
    if not (place := in_bucket(source.uri)):
        raise ValueError("it is an S3 notification, and this source's `uri` is no S3 address")
    if "s3" not in given:
        return None
    try:
        bucket, key = given["s3"]["bucket"]["name"], unquote_plus(given["s3"]["object"]["key"])
        action = given["eventName"].removeprefix("s3:")
        time = parse_time(given["eventTime"], "UTC") if "eventTime" in given else None
    except KeyError, TypeError, AttributeError:
        raise ValueError("an S3 record needs `eventName`, `s3.bucket.name` and `s3.object.key`") from None
    if bucket != place.bucket or not key.startswith(place.prefix) or key.endswith("/"):
        return None
    kind = "delete" if action.startswith(("ObjectRemoved", "LifecycleExpiration")) else "upsert"
    spelled = _name(key.removeprefix(place.prefix), "s3.object.key")
    return Change(kind, unicodedata.normalize("NFC", spelled), None, time, {"spelled": spelled})
