"""The ways to run a model: its OpenVINO export, or sentence-transformers itself."""

import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from knowledge_pipeline.encoder.cache import GRAPH
from knowledge_pipeline.model.rows import Vectors

# OpenVINO and oneDNN each keep kernels for every input length, about 2.5 MB a length, unless they are told a limit.
_CACHED_KERNELS = "128"
_CORES_A_QUERY = 4
# A faster way of running a model is used only if it agrees this well with float32 on these texts.
MIN_MEAN_COSINE = 0.999
SAMPLES = [
    "E204",
    "How do I recover from a vacuum alarm?",
    "  Close the ISOLATION valve, then wait until the gauge reads 0.10 Torr.\n",
    "장비는 매주 월요일에 점검하고, 필터는 석 달마다 교체합니다.",
    'GET /logs/_search\n{\n  "query": {"match": {"level": "error"}}\n}',
    "Travel costs are repaid within thirty days if the receipts reach the finance team in time. " * 6,
    "경보가 울리면 격리 밸브를 닫고 압력이 안정될 때까지 기다립니다. Record the reading in the shift log. " * 5,
]


def unit_length(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
    return unit


def load_reference(snapshot: str, device: str | None, dtype: str) -> Any:
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    return SentenceTransformer(snapshot, device=device, model_kwargs={"dtype": getattr(torch, dtype)})


def import_openvino() -> Any:
    """Without its converter, which we never use and which sends telemetry when imported."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", _CACHED_KERNELS)
    converter = "openvino.tools.ovc"
    blocked = converter not in sys.modules
    if blocked:
        sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _compiled(folder: Path, *, float32: bool, streams: int, threads: int) -> Any:
    """Every split of the cores loads the same cached file."""
    options = {
        "PERFORMANCE_HINT": "THROUGHPUT",
        "NUM_STREAMS": str(streams),
        "INFERENCE_NUM_THREADS": str(threads),
        "ENABLE_CPU_PINNING": "NO",
        "CPU_RUNTIME_CACHE_CAPACITY": _CACHED_KERNELS,
        "CACHE_DIR": str(folder / "compiled"),
        **({"INFERENCE_PRECISION_HINT": "f32"} if float32 else {}),
    }
    return import_openvino().Core().compile_model(str(folder / GRAPH), "CPU", options)


class QueryRuntime:
    """One text on several cores. A short text takes as long as reading the weights, and the cores share that."""

    def __init__(self, folder: Path, *, float32: bool) -> None:
        threads = min(_cores(), _CORES_A_QUERY)
        self._request = _compiled(folder, float32=float32, streams=1, threads=threads).create_infer_request()
        self._busy = threading.Lock()

    def run_if_idle(self, token_ids: Sequence[int]) -> "Vectors | None":
        if not self._busy.acquire(blocking=False):
            return None
        try:
            return np.array(self._request.infer([np.array([token_ids], np.int64)])[0], np.float32)
        finally:
            self._busy.release()


class OpenVinoRuntime:
    """One unpadded text a request and one stream a core, which beats padded batches on a CPU."""

    def __init__(self, folder: Path, dimensions: int, *, float32: bool) -> None:
        model = _compiled(folder, float32=float32, streams=_cores(), threads=_cores())
        self._queue = import_openvino().AsyncInferQueue(model)
        self._queue.set_callback(_keep_result)
        self._dimensions = dimensions
        self._busy = threading.Lock()

    def run(self, token_ids: Sequence[Sequence[int]]) -> Vectors:
        vectors = np.empty((len(token_ids), self._dimensions), np.float32)
        with self._busy:
            # Longest first: the streams finish together, and equal lengths reuse their compiled kernels.
            for at in sorted(range(len(token_ids)), key=lambda at: -len(token_ids[at])):
                self._queue.start_async([np.array([token_ids[at]], np.int64)], vectors[at])
            self._queue.wait_all()
        return vectors


def _keep_result(request: Any, row: Vectors) -> None:
    row[:] = request.get_output_tensor().data[0]


class ReferenceRuntime:
    def __init__(self, snapshot: str) -> None:
        self._model = load_reference(snapshot, None, "float32")

    def run(self, texts: Sequence[str], prompt: str, task: str) -> Vectors:
        vectors: Vectors = self._model.encode(list(texts), prompt=prompt, task=task, batch_size=8)
        return vectors
