"""What the pipeline needs from a model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from knowledge_pipeline.model.errors import InputRejected, PipelineError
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


def document_vectors(encoder: Encoder, texts: list[str]) -> Vectors:
    """Whatever goes wrong in the model is a `PipelineError`."""
    try:
        vectors = encoder.encode_documents(texts)
        if not np.isfinite(vectors).all():
            raise ValueError("it returned a vector that is not a number")
    except (RuntimeError, ValueError, OSError, MemoryError) as error:
        raise PipelineError(f"The encoder failed: {error}. The last release still serves; run again.") from error
    return vectors


def accepted_vectors(encoder: Encoder, texts: list[str]) -> Vectors:
    """The row of a text that the encoder rejects is not a number. An encoder that rejects anything is an error."""

    def halving(some: list[str]) -> Vectors:
        try:
            return document_vectors(encoder, some)
        except InputRejected:
            document_vectors(encoder, ["A short and plain text."])
            if len(some) == 1:
                return np.full((1, encoder.card.dimensions), np.nan, np.float32)
            return np.concatenate([halving(some[: len(some) // 2]), halving(some[len(some) // 2 :])])

    return halving(texts)
