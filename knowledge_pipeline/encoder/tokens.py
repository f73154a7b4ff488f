"""Counting with a model's own tokenizer, which loads when first needed."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from knowledge_pipeline.encoder.vocabulary import Vocabulary
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.releases import ModelCard

_WORTH_LOADING = 300_000  # characters; by then the vocabulary table has cost about as much as loading the tokenizer


class Lazy[T]:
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

    def __init__(
        self,
        card: ModelCard,
        tokenizer_file: Callable[[], str],
        vocabulary: Callable[[], Vocabulary | None] = lambda: None,
    ) -> None:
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
        self.tokenizer, self.vocabulary = Lazy(load), Lazy(vocabulary)
        self._characters = 0

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self._tokens(list(texts), special=False)]

    def input_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self._tokens([self.card.document_prompt + text for text in texts])]

    def token_ids(self, texts: Sequence[str], prompt: str) -> list[list[int]]:
        return _cut(self._tokens([prompt + text for text in texts]), self.card.max_tokens)

    def query_ids(self, texts: Sequence[str], prompt: str, most: int) -> list[list[int]]:
        """Queries do not count towards loading the tokenizer, which would stall a server in mid-service."""
        return _cut(self._tokens([prompt + text for text in texts], counted=False), min(most, self.card.max_tokens))

    def _tokens(self, texts: list[str], *, special: bool = True, counted: bool = True) -> list[Any]:
        """Lists of ids, or the library's encodings, which know their length without making one."""
        self._characters += sum(map(len, texts)) if counted else 0
        if not self.tokenizer.loaded and self._characters < _WORTH_LOADING and (vocabulary := self.vocabulary()):
            found = [vocabulary.ids(text, special=special) for text in texts]
            if None not in found:
                return found
        return list(self.tokenizer().encode_batch_fast(texts, add_special_tokens=special))


def _cut(tokens: list[Any], limit: int) -> list[list[int]]:
    """Only a query can be too long. It keeps its closing special token."""
    listed = (each if isinstance(each, list) else each.ids for each in tokens)
    return [ids if len(ids) <= limit else ids[: limit - 1] + ids[-1:] for ids in listed]
