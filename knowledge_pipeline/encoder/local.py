"""A sentence-transformers model that runs in this process."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from knowledge_pipeline.encoder.cache import TOKENIZER, Export
from knowledge_pipeline.encoder.cuda import CudaRuntime, has_cuda_device, load_cuda
from knowledge_pipeline.encoder.runtimes import (
    OpenVinoRuntime,
    QueryRuntime,
    ReferenceRuntime,
    import_openvino,
    unit_length,
)
from knowledge_pipeline.encoder.tokens import Counting, Lazy
from knowledge_pipeline.model.rows import Vectors

_WORTH_A_GPU = 256  # inputs; fewer are done on the CPU before torch would have loaded
_QUERY_TOKENS = 512  # time and memory grow with the square of the length, and anyone may send a query


class LocalEncoder(Counting):
    def __init__(self, folder: Path, export: Export) -> None:
        super().__init__(export.card, lambda: str(folder / TOKENIZER))
        self._exported = export.runtime != "reference"
        float32 = export.runtime == "openvino-float32"
        self._openvino = Lazy(lambda: OpenVinoRuntime(folder, export.card.dimensions, float32=float32))
        self._for_a_query = Lazy(lambda: self._beside_the_tokenizer(folder, float32))
        self._indexing = False
        self._reference = Lazy(lambda: ReferenceRuntime(export.snapshot))
        self._cuda: Lazy[CudaRuntime | None] = Lazy(lambda: load_cuda(export.snapshot, self))

    def batch_size(self) -> int:
        return 8192 if has_cuda_device() else 256

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        self._indexing = not self._for_a_query.loaded
        worth_it = self._exported and (len(texts) >= _WORTH_A_GPU or (texts and self._cuda.loaded))
        if worth_it and (cuda := self._cuda()):
            return unit_length(cuda.run(texts, self.card.document_prompt))
        return self._encode(texts, self.card.document_prompt, "document")

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        prompt = self.card.query_prompt
        # A sync asks only its gates' few questions, which are not worth the memory of a second model.
        if self._exported and len(texts) == 1 and not self._indexing:
            vectors = self._for_a_query().run_if_idle(self.token_ids(texts, prompt, _QUERY_TOKENS)[0])
            if vectors is not None:  # else another query has it, and this one need not wait for that
                return unit_length(vectors)
        return self._encode(texts, prompt, "query")

    def warm_up(self) -> None:
        (self._openvino if self._exported else self._reference)()
        self.tokenizer()

    def _beside_the_tokenizer(self, folder: Path, float32: bool) -> QueryRuntime:
        """The tokenizer holds the GIL while it loads and the model does not, so the model has to start first."""
        import_openvino()
        with ThreadPoolExecutor(1) as pool:
            runtime = pool.submit(QueryRuntime, folder, float32=float32)
            self.tokenizer()
            return runtime.result()

    def _encode(self, texts: Sequence[str], prompt: str, task: str) -> Vectors:
        if not texts:
            return np.empty((0, self.card.dimensions), np.float32)
        if self._exported:
            most = _QUERY_TOKENS if task == "query" else None
            return unit_length(self._openvino().run(self.token_ids(texts, prompt, most)))
        return unit_length(self._reference().run(texts, prompt, task))
