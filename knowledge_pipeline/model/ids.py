"""Every digest and id. They are a storage format: changing one needs a migration."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
import rfc8785


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def text_digest(text: str) -> str:
    return bytes_digest(text.encode())[:32]


NO_TEXT = text_digest("")


def digest(*parts: Any) -> str:
    """128 bits of the SHA-256 of the parts as an RFC 8785 JSON array."""
    return bytes_digest(rfc8785.dumps(msgspec.to_builtins(parts)))[:32]


def source_object_id(tenant: str, source: str, first_path: str, first_digest: str, occurrence: int) -> str:
    return "obj_" + digest(tenant, source, first_path, first_digest, occurrence)


def document_id(tenant: str, source: str, anchor: str) -> str:
    """`anchor` is the business id where the source gives one, else the id of the first source object."""
    return "doc_" + digest(tenant, source, anchor)


def document_version_id(document: str, raw_digest: str, business_revision: str | None) -> str:
    return "ver_" + digest(document, raw_digest, business_revision)


def parse_key(tenant: str, raw_digest: str, format: str, parser: str) -> str:
    return "par_" + digest(tenant, raw_digest, format, parser)


def representation_id(version: str, parse: str) -> str:
    return "rep_" + digest(version, parse)


def element_id(heading_path: Sequence[str], kind: str, text: str, occurrence: int) -> str:
    return "el_" + digest(heading_path, kind, text_digest(text), occurrence)[:20]


def chunk_id(document: str, spans: Sequence[tuple[str, int, int]], chunker: str) -> str:
    """Leaves out the representation, so that an edit elsewhere in the document keeps the id."""
    return "chk_" + digest(document, spans, chunker)


def settings_digest(*parts: Any) -> str:
    """Leaves out what is at its default, so that a release that adds a setting redoes no work."""
    return digest(_given(parts))


def _given(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        own = ((field, getattr(value, field.name)) for field in msgspec.structs.fields(value))
        return {field.name: _given(item) for field, item in own if item != _default(field)}
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_given, value))
    return repr(value) if isinstance(value, int | float) else value  # RFC 8785 has no `inf`, and no large integer


def _default(field: msgspec.structs.FieldInfo) -> Any:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def record_digest(record: Any) -> str:
    """For large or many records, where RFC 8785 in Python is too slow. They are stored, and a test pins them.

    A record that comes here may gain a field only under `omit_defaults`.
    """
    return bytes_digest(msgspec.json.encode(record, order="sorted"))[:32]
