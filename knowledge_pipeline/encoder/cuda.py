"""Runs a model on an NVIDIA GPU: bf16, batches by token budget, and tokenizing ahead of the device."""

import ctypes
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from knowledge_pipeline.encoder.runtimes import MIN_MEAN_COSINE, SAMPLES, load_reference, unit_length
from knowledge_pipeline.encoder.tokens import Counting
from knowledge_pipeline.model.rows import Vectors

_TEXTS_AHEAD = 1024
_TOKENS_A_BATCH = 65_536  # padding included


@cache
def has_cuda_device() -> bool:
    """Asks the driver, since importing torch to find out would cost every machine ten seconds."""
    try:
        driver, devices = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(devices)) == 0 and devices.value > 0


def load_cuda(snapshot: str, tokens: Counting, *, float32: bool) -> CudaRuntime | None:
    """None without a GPU that torch can use. It runs in bf16 only if that agrees with float32 on this device."""
    if not has_cuda_device():
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    exact = CudaRuntime(load_reference(snapshot, "cuda", "float32"), tokens)
    if float32 or not torch.cuda.is_bf16_supported(including_emulation=False):
        return exact
    fast = CudaRuntime(load_reference(snapshot, "cuda", "bfloat16"), tokens)
    cosines = (unit_length(exact.run(SAMPLES, "")) * unit_length(fast.run(SAMPLES, ""))).sum(axis=1)
    return fast if cosines.mean() >= MIN_MEAN_COSINE else exact


class CudaRuntime:
    def __init__(self, model: Any, tokens: Counting) -> None:
        self._model, self._tokens = model.eval(), tokens
        self._budget = _TOKENS_A_BATCH

    def run(self, texts: Sequence[str], prompt: str) -> Vectors:
        import torch

        while True:
            try:
                return self._run(texts, prompt)
            except torch.OutOfMemoryError:  # a small or shared card
                if self._budget <= 512:
                    raise
                self._budget //= 4

    def _run(self, texts: Sequence[str], prompt: str) -> Vectors:
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        by_length = np.argsort([-len(text) for text in texts])
        parts = np.array_split(by_length, -(-len(texts) // _TEXTS_AHEAD))
        positions, outputs = [], []
        # cuDNN's attention plans each new shape afresh, which takes longer than the batch itself.
        kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with ThreadPoolExecutor(1) as ahead, torch.inference_mode(), sdpa_kernel(kernels):
            for batches in ahead.map(lambda part: list(self._batches(texts, part, prompt)), parts):
                for at, ids, mask in batches:
                    features = {"input_ids": ids, "attention_mask": mask}
                    on_device = {
                        name: torch.from_numpy(array).cuda(non_blocking=True) for name, array in features.items()
                    }
                    outputs.append(self._model(on_device)["sentence_embedding"].float())
                    positions.append(at)
            vectors: Vectors = torch.cat(outputs).cpu().numpy()
        return vectors[np.argsort(np.concatenate(positions))]

    def _batches(self, texts: Sequence[str], part: Any, prompt: str) -> Iterator[tuple[Any, Any, Any]]:
        """Each is the positions of its texts, their padded token ids, and the mask."""
        listed = self._tokens.token_ids([texts[at] for at in part], prompt)
        lengths = np.array([len(ids) for ids in listed])
        order = np.argsort(-lengths)
        while len(order):
            width = max(1, lengths[order[0]])
            batch, order = np.split(order, [max(1, self._budget // width)])
            mask = np.arange(width) < lengths[batch, None]
            ids = np.full(mask.shape, self._model.tokenizer.pad_token_id or 0, np.int64)
            ids[mask] = np.fromiter(chain.from_iterable(listed[at] for at in batch), np.int64)
            yield part[batch], ids, mask.astype(np.int64)
