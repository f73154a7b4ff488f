"""`[collections.NAME.search]`."""

from typing import Annotated

from msgspec import Meta, Struct

from knowledge_pipeline.settings.types import Positive


class SearchSettings(Struct, frozen=True):
    synonyms: str | None = None  # a file
    per_document: Positive | None = None  # places in one result while others wait; unset, half of them and at most 3
    reranker: str | None = None  # a cross-encoder: a name on the model hub, or a folder
    rerank_depth: Annotated[int, Meta(ge=1, le=1000)] = 30
