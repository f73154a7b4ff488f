"""What rules, sidecars and events say about a document."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from knowledge_pipeline.model.access import require_one_name
from knowledge_pipeline.model.clock import parse_time
from knowledge_pipeline.model.errors import suggest
from knowledge_pipeline.model.text import normalize

SIDECAR_SUFFIX = ".metadata.json"
# As a number, revision 1.10 would be 1.1, and lose to 1.9.
_DOTTED_LABEL = re.compile(rb'(?<!\\)("(?:id|revision)"\s*:\s*)(\d+\.0*[1-9]\d*0)(?=\s*[,}])')

Status = Literal["draft", "approved", "archived"]
Scalar = str | int | float | bool
Fields = dict[str, Scalar | list[Scalar]]


class Metadata(Struct, frozen=True, omit_defaults=True):
    title: str | None = None
    url: str | None = None
    owner: str | None = None
    business_class: str | None = field(default=None, name="class")
    tags: tuple[str, ...] = ()
    fields: Fields = {}
    revision: str | None = None
    status: Status = "approved"
    valid_from: datetime | None = None
    valid_to: datetime | None = None  # the first moment at which it is no longer in force


class Sidecar(Metadata, frozen=True, omit_defaults=True):
    id: str | None = None
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()


SIDECAR_KEYS = frozenset(Sidecar.__struct_encode_fields__)


def read_json(text: str | bytes) -> Any:
    """Raises ValueError, for a repeated key too: which of two `allow` counts is not ours to guess."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    try:
        return json.loads(
            _DOTTED_LABEL.sub(rb'\1"\2"', data), object_pairs_hook=_without_repeats, parse_constant=_no_number
        )
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None


def read_sidecar(text: str, timezone: str) -> Sidecar:
    return sidecar_of(read_json(normalize(text)), timezone)


def sidecar_of(given: Any, timezone: str) -> Sidecar:
    """Raises ValueError on anything doubtful: a misspelt `allow` must not fall back to wider access."""
    if not isinstance(given, dict):
        raise ValueError("it must be one JSON object")
    for key in given:
        if key not in SIDECAR_KEYS:
            raise ValueError(f"it has the unknown key {key!r}. {suggest(key, SIDECAR_KEYS)}")
    if "allow" in given and given["allow"] is None:
        raise ValueError("`allow` is null: list the principals, or leave the key out")
    try:
        msgspec.json.encode(given)
    except UnicodeEncodeError, RecursionError:
        raise ValueError("it has half of a Unicode surrogate pair, or is nested too deeply") from None
    values = {key: _as_meant(key, value, timezone) for key, value in given.items() if value is not None}
    return msgspec.convert({key: value for key, value in values.items() if value != ""}, Sidecar)


def _no_number(word: str) -> None:
    raise ValueError(f"it is not JSON ({word} is no number)")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Mapping[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        raise ValueError(f"it has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return merged


def _as_meant(key: str, value: Any, timezone: str) -> Any:
    """Accepts the spellings that have only one meaning."""
    if key in ("allow", "deny", "tags"):
        if key != "tags" and isinstance(value, str) and re.search("[,;]", value):  # as one name it would deny nobody
            raise ValueError(f'`{key}` must be a list, such as ["group:hr", "user:kim"]')
        listed = [value] if isinstance(value, str) else value
        if isinstance(listed, list):
            items = [normalize(item).strip() if isinstance(item, str) else item for item in listed]
            return [require_one_name(item) if key != "tags" and isinstance(item, str) else item for item in items]
    if key in ("id", "revision") and type(value) in (int, float):
        return str(value).removesuffix(".0")  # as a data frame writes a whole number
    if isinstance(value, str):
        value = normalize(value).strip()
        if key in ("valid_from", "valid_to") and value:
            return parse_time(value, timezone, end_of_day=key == "valid_to")
        if key == "status":
            return value.lower()
    return value
