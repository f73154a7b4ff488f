"""A sentence-transformers model that runs in this process."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from knowledge_pipeline.encoder.cache import TOKENIZER, Export
from knowledge_pipeline.encoder.cuda import CudaRuntime, has_cuda_device, load_cuda
from knowledge_pipeline.encoder.runtimes import OpenVinoRuntime, ReferenceRuntime, unit_length
from knowledge_pipeline.encoder.tokens import Counting, Lazy
from knowledge_pipeline.encoder.vocabulary import open_vocabulary
from knowledge_pipeline.model.rows import Vectors

_WORTH_A_GPU = 256  # inputs; fewer are done on the CPU before torch would have loaded
_QUERY_TOKENS = 512  # time and memory grow with the square of the length, and anyone may send a query


class LocalEncoder(Counting):
    def __init__(self, folder: Path, export: Export, *, float32: bool = False) -> None:
        super().__init__(export.card, lambda: str(folder / TOKENIZER), lambda: open_vocabulary(folder))
        self._exported = export.runtime != "reference"
        self._openvino = Lazy(lambda: OpenVinoRuntime(folder, export, float32=float32, for_queries=False))
        self._for_queries = Lazy(lambda: OpenVinoRuntime(folder, export, float32=float32, for_queries=True))
        self._reference = Lazy(lambda: ReferenceRuntime(export.snapshot))
        self._cuda: Lazy[CudaRuntime | None] = Lazy(lambda: load_cuda(export.snapshot, self, float32=float32))

    def batch_size(self) -> int:
        return 8192 if has_cuda_device() else 256

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        prompt = self.card.document_prompt
        if not (self._exported and texts):
            return self._by_reference(texts, prompt, "document")
        if (len(texts) >= _WORTH_A_GPU or self._cuda.loaded) and (cuda := self._cuda()):
            return unit_length(cuda.run(texts, prompt))
        return unit_length(self._openvino().run(self.token_ids(texts, prompt)))

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        prompt = self.card.query_prompt
        if not (self._exported and texts):
            return self._by_reference(texts, prompt, "query")
        # A sync asks only its gates' few questions, which are not worth the memory of a second model.
        indexing = self._openvino.loaded and not self._for_queries.loaded
        runtime = self._openvino() if indexing or len(texts) > 1 else self._for_queries()
        ids = self.query_ids(texts, prompt, _QUERY_TOKENS)
        return unit_length(runtime.run_shared(ids[0])[None] if len(ids) == 1 else runtime.run(ids))

    def warm_up(self) -> None:
        if self._exported:  # the first run pages the weights in, and lays them out for the kernels
            self._openvino().run(self.token_ids(["text"], ""))
        else:
            self._reference()
            self.tokenizer()

    def _by_reference(self, texts: Sequence[str], prompt: str, task: str) -> Vectors:
        if not texts:
            return np.empty((0, self.card.dimensions), np.float32)
        return unit_length(self._reference().run(texts, prompt, task))
