"""A sentence-transformers model that runs in this process."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from knowledge_pipeline.encoder.cache import TOKENIZER, Export
from knowledge_pipeline.encoder.cuda import CudaRuntime, has_cuda_device, load_cuda
from knowledge_pipeline.encoder.runtimes import OpenVinoRuntime, ReferenceRuntime, unit_length
from knowledge_pipeline.encoder.tokens import Counting, Lazy
from knowledge_pipeline.model.rows import Vectors

_WORTH_A_GPU = 256  # inputs; fewer are done on the CPU before torch would have loaded


class LocalEncoder(Counting):
    def __init__(self, folder: Path, export: Export) -> None:
        super().__init__(export.card, lambda: str(folder / TOKENIZER))
        self._exported = export.runtime != "reference"
        float32 = export.runtime == "openvino-float32"
        self._openvino = Lazy(lambda: OpenVinoRuntime(folder, export.card.dimensions, float32=float32))
        self._reference = Lazy(lambda: ReferenceRuntime(export.snapshot))
        self._cuda: Lazy[CudaRuntime | None] = Lazy(lambda: load_cuda(export.snapshot, self))

    def batch_size(self) -> int:
        return 8192 if has_cuda_device() else 256

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        worth_it = self._exported and (len(texts) >= _WORTH_A_GPU or (texts and self._cuda.loaded))
        if worth_it and (cuda := self._cuda()):
            return unit_length(cuda.run(texts, self.card.document_prompt))
        return self._encode(texts, self.card.document_prompt, "document")

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._encode(texts, self.card.query_prompt, "query")

    def warm_up(self) -> None:
        (self._openvino if self._exported else self._reference)()
        self.tokenizer()

    def _encode(self, texts: Sequence[str], prompt: str, task: str) -> Vectors:
        if not texts:
            return np.empty((0, self.card.dimensions), np.float32)
        if self._exported:
            return unit_length(self._openvino().run(self.token_ids(texts, prompt)))
        return unit_length(self._reference().run(texts, prompt, task))
