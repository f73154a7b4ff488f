"""A sentence-transformers model that runs in this process."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from knowledge_pipeline.encoder.cache import Export
from knowledge_pipeline.encoder.runtimes import OpenVinoRuntime, ReferenceRuntime
from knowledge_pipeline.model.rows import Vectors


class LocalEncoder:
    def __init__(self, folder: Path, export: Export) -> None:
        self.card = export.card
        self._folder, self._export = folder, export
        self._loaded_tokenizer: Any = None
        self._loaded_runtime: OpenVinoRuntime | ReferenceRuntime | None = None
        self._loading_tokenizer, self._loading_runtime = threading.Lock(), threading.Lock()

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self._tokenizer().encode_batch_fast(list(texts), add_special_tokens=False)]

    def input_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self._tokenize(texts, self.card.document_prompt)]

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        return self._encode(texts, self.card.document_prompt, "document")

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._encode(texts, self.card.query_prompt, "query")

    def warm_up(self) -> None:
        self._runtime()
        self._tokenizer()

    def _encode(self, texts: Sequence[str], prompt: str, task: str) -> Vectors:
        if not texts:
            return np.empty((0, self.card.dimensions), np.float32)
        runtime = self._runtime()
        if isinstance(runtime, ReferenceRuntime):
            vectors = runtime.run(texts, prompt, task)
        else:
            limit = self.card.max_tokens  # only a query can exceed it; keep its closing special token
            listed = (tokens.ids for tokens in self._tokenize(texts, prompt))
            vectors = runtime.run([ids if len(ids) <= limit else ids[: limit - 1] + ids[-1:] for ids in listed])
        unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
        return unit

    def _tokenize(self, texts: Sequence[str], prompt: str) -> list[Any]:
        return list(self._tokenizer().encode_batch_fast([prompt + text for text in texts]))

    def _tokenizer(self) -> Any:
        with self._loading_tokenizer:
            if self._loaded_tokenizer is None:
                from tokenizers import Tokenizer

                self._loaded_tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
            return self._loaded_tokenizer

    def _runtime(self) -> OpenVinoRuntime | ReferenceRuntime:
        with self._loading_runtime:
            if self._loaded_runtime is None:
                if self._export.runtime == "reference":
                    self._loaded_runtime = ReferenceRuntime(self._export.snapshot)
                else:
                    float32 = self._export.runtime == "openvino-float32"
                    self._loaded_runtime = OpenVinoRuntime(self._folder, self.card.dimensions, float32=float32)
            return self._loaded_runtime
