"""Counting with a model's own tokenizer, which loads when first needed."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.releases import ModelCard

T = TypeVar("T")


class Lazy(Generic[T]):
    """Loads once, also when a warm-up thread and its user ask at the same time."""

    def __init__(self, load: Callable[[], T]) -> None:
        self._load, self._lock = load, threading.Lock()
        self.loaded: list[T] = []

    def __call__(self) -> T:
        with self._lock:
            if not self.loaded:
                self.loaded.append(self._load())
            return self.loaded[0]


class Counting:
    """The half of an encoder that needs no model."""

    def __init__(self, card: ModelCard, tokenizer_file: Callable[[], str]) -> None:
        def load() -> Any:
            from tokenizers import Tokenizer

            file = tokenizer_file()
            try:
                tokenizer = Tokenizer.from_file(file)
            except Exception as error:  # the library raises nothing narrower
                raise PipelineError(f"The tokenizer {file} cannot be loaded: {error}. Check [encoder].") from None
            tokenizer.no_padding()
            tokenizer.no_truncation()
            return tokenizer

        self.card = card
        self.tokenizer = Lazy(load)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer().encode_batch_fast(list(texts), add_special_tokens=False)]

    def input_tokens(self, texts: Sequence[str]) -> list[int]:
        prompt = self.card.document_prompt
        return [len(tokens) for tokens in self.tokenizer().encode_batch_fast([prompt + text for text in texts])]

    def token_ids(self, texts: Sequence[str], prompt: str, most: int | None = None) -> list[list[int]]:
        """Only a query can be too long. It is cut, and keeps its closing special token."""
        limit = min(self.card.max_tokens, most or self.card.max_tokens)
        listed = (tokens.ids for tokens in self.tokenizer().encode_batch_fast([prompt + text for text in texts]))
        return [ids if len(ids) <= limit else ids[: limit - 1] + ids[-1:] for ids in listed]
