"""`[encoder]` and `[chunking]`."""

import re
from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"


class EncoderSettings(Struct, frozen=True):
    model: str = DEFAULT_MODEL
    revision: str | None = None
    query_prompt: str | None = None
    document_prompt: str | None = None
    float32: bool = False  # never a faster, rounder arithmetic
    # The rest is for a model behind an OpenAI-compatible endpoint.
    endpoint: str | None = None
    dimensions: Annotated[int, Meta(gt=0)] | None = None
    tokenizer: str | None = None
    max_tokens: Annotated[int, Meta(ge=32)] = 512
    batch_size: Annotated[int, Meta(gt=0)] = 32
    retries: Annotated[int, Meta(ge=0)] = 8
    api_key_env: str = "KP_ENCODER_API_KEY"

    def __post_init__(self) -> None:
        if self.endpoint is not None and not re.fullmatch(r"https?://[^@?#\s]+", self.endpoint):
            raise ValueError("`endpoint` is an http(s) address such as http://host:8080/v1, with no key in it")
        if self.endpoint and not self.dimensions:
            raise ValueError("an `endpoint` needs `dimensions`, the length of its vectors")

    @property
    def base_url(self) -> str | None:
        return self.endpoint and self.endpoint.rstrip("/").removesuffix("/embeddings")


class ChunkSettings(Struct, frozen=True):
    max_tokens: Annotated[int, Meta(ge=32, le=8192)] = 512
