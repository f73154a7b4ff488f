"""The ways to run a model: its OpenVINO export, or sentence-transformers itself."""

import math
import os
import platform
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from knowledge_pipeline.encoder.cache import GRAPH, Export
from knowledge_pipeline.encoder.feeds import Feed, Ids, Packed, Traced
from knowledge_pipeline.encoder.tokens import Lazy
from knowledge_pipeline.model.machine import cores
from knowledge_pipeline.model.rows import Vectors
from knowledge_pipeline.model.together import Together

# OpenVINO and oneDNN each keep kernels for every input length, about 2.5 MB a length, unless they are told a limit.
_CACHED_KERNELS = "128"
_CACHED_QUERY_KERNELS = "1024"  # packed queries come in a few small shapes, and in any order
_QUERY_LANES = 4
_SHORT_QUERY, _QUIET_SECONDS = 16, 5  # in tokens; since queries last had to share a pass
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
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    unit: Vectors = (vectors / lengths).astype(np.float32, copy=False)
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
    if limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):  # else OpenVINO asks oneDNN for kernels that it withholds
        os.environ.setdefault("OV_CPU_MAX_ISA", limit)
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


def has_bf16() -> bool:
    """On x86 only: the accuracy of the half precision of other CPUs has not been measured."""
    offered = import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return "BF16" in offered and platform.machine().lower() in ("x86_64", "amd64")


class OpenVinoRuntime:
    def __init__(self, folder: Path, export: Export, *, float32: bool, for_queries: bool) -> None:
        self._feed: Feed = Packed(folder) if export.packed else Traced()
        self._dimensions = export.card.dimensions
        # Queries leave half of the cores to the rest of a search. Our own graph needs only one thread for each.
        lanes = min(_QUERY_LANES, max(1, cores() // 2))
        streams = lanes if for_queries else cores()
        float32 = float32 or export.runtime == "openvino-float32" or (export.packed and not has_bf16())
        options = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": str(streams),
            "INFERENCE_NUM_THREADS": str(streams if export.packed else max(streams, min(cores(), 4 * streams))),
            "ENABLE_CPU_PINNING": "NO",
            "CPU_RUNTIME_CACHE_CAPACITY": _CACHED_QUERY_KERNELS if for_queries and export.packed else _CACHED_KERNELS,
            "CACHE_DIR": str(folder / "compiled"),
            **({"INFERENCE_PRECISION_HINT": "f32"} if float32 else {}),
            **self._feed.options,
        }
        openvino = import_openvino()

        def compiled(**changed: str) -> Any:
            return openvino.Core().compile_model(str(folder / GRAPH), "CPU", options | changed)

        self._model = compiled()
        wide = {"NUM_STREAMS": "1", "INFERENCE_NUM_THREADS": str(min(cores(), _QUERY_LANES))}
        self._idle_wide = Lazy(lambda: [compiled(**wide).create_infer_request()])
        self._crowded_at = -math.inf if for_queries and export.packed and cores() > 1 else math.inf
        self._queue = Lazy(lambda: openvino.AsyncInferQueue(self._model))
        self._busy = threading.Lock()
        self._idle: list[Any] = []
        self.run_shared = Together(self._run_packed, lanes)

    def run(self, texts: Sequence[Ids]) -> Vectors:
        """One text a request and one stream a core. That beats padded batches, and no vector depends on its company."""
        vectors, queue = np.empty((len(texts), self._dimensions), np.float32), self._queue()
        with self._busy:
            queue.set_callback(_keep_result)
            # Longest first: the streams finish together, and equal lengths reuse their compiled kernels.
            for at in sorted(range(len(texts)), key=lambda at: -len(texts[at])):
                queue.start_async(self._feed.inputs([texts[at]]), vectors[at])
            queue.wait_all()
        return vectors

    def _run_packed(self, texts: list[Ids]) -> list[Vectors]:
        """A short text takes as long as reading the weights, so several take little longer than one."""
        packs: list[list[Ids]] = []
        for ids in texts:
            if not packs or sum(map(len, packs[-1])) + len(ids) > self._feed.room:
                packs.append([])
            packs[-1].append(ids)
        if len(texts) > 1:
            self._crowded_at = max(self._crowded_at, time.monotonic())
        # Several threads end a long query sooner but spin between the layers, which only a quiet process can afford.
        wide = len(texts[0]) > _SHORT_QUERY and time.monotonic() > self._crowded_at + _QUIET_SECONDS
        idle = (wide and self._idle_wide()) or self._idle
        try:
            request = idle.pop()
        except IndexError:
            idle, request = self._idle, self._model.create_infer_request()
        # The inputs are copied. With `share_inputs`, another request on the stream writes to them once they are freed.
        found = [row for pack in packs for row in request.infer(self._feed.inputs(pack))[0].reshape(len(pack), -1)]
        idle.append(request)
        return found


def _keep_result(request: Any, row: Vectors) -> None:
    row[:] = request.get_output_tensor().data.ravel()


class ReferenceRuntime:
    def __init__(self, snapshot: str) -> None:
        self._model = load_reference(snapshot, None, "float32")

    def run(self, texts: Sequence[str], prompt: str, task: str) -> Vectors:
        vectors: Vectors = self._model.encode(list(texts), prompt=prompt, task=task, batch_size=8)
        return vectors
