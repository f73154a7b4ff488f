"""`[encoder]` and `[chunking]`."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"


class EncoderSettings(Struct, frozen=True):
    model: str = DEFAULT_MODEL
    revision: str | None = None
    query_prompt: str | None = None
    document_prompt: str | None = None


class ChunkSettings(Struct, frozen=True):
    max_tokens: Annotated[int, Meta(ge=32, le=8192)] = 512
