"""What the pipeline needs from a model."""

from collections.abc import Sequence
from typing import Protocol

from knowledge_pipeline.model.releases import ModelCard
from knowledge_pipeline.model.rows import Vectors


class Encoder(Protocol):
    """Vectors are float32 and of unit length, one row a text. An encoder loads its parts when first used."""

    @property
    def card(self) -> ModelCard: ...

    def batch_size(self) -> int:
        """How many inputs `encode_documents` should get at once."""

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Of each text alone, without a prompt or special tokens."""

    def input_tokens(self, texts: Sequence[str]) -> list[int]:
        """Of each text as `encode_documents` gives it to the model."""

    def encode_documents(self, texts: Sequence[str]) -> Vectors: ...

    def encode_queries(self, texts: Sequence[str]) -> Vectors: ...

    def warm_up(self) -> None:
        """Loads what `encode_documents` needs. Safe to call from another thread."""
