"""The second step of an export: writes the OpenVINO model, and checks it against the original.

Run as a module after `encoder.export` has ended, so that the memory of torch and of OpenVINO is never needed at once.
"""

import shutil
import sys
import traceback
from copy import replace
from pathlib import Path

import msgspec
import numpy as np

from knowledge_pipeline.encoder.cache import GRAPH, LAYOUT, RECORD, TRACE, Export
from knowledge_pipeline.encoder.feeds import Layout
from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.encoder.modernbert import Builder
from knowledge_pipeline.encoder.runtimes import MIN_MEAN_COSINE, SAMPLES, import_openvino, unit_length


def convert(folder: Path) -> None:
    export = msgspec.json.decode((folder / TRACE / RECORD).read_bytes(), type=Export)
    try:
        export = _fastest_that_agrees(folder, export)
    except Exception:  # an architecture that does not convert still works, through sentence-transformers
        with (folder / "export-failure.txt").open("a") as notes:
            traceback.print_exc(file=notes)
    shutil.rmtree(folder / TRACE)
    (folder / RECORD).write_bytes(msgspec.json.encode(export))


def _write_graphs(folder: Path, export: Export) -> None:
    openvino = import_openvino()
    if not export.packed:
        traced = openvino.Core().read_model(str(folder / TRACE / "model.onnx"))
        openvino.save_model(traced, folder / GRAPH, compress_to_fp16=False)
        return
    layout = msgspec.json.decode((folder / LAYOUT).read_bytes(), type=Layout)
    weights = dict(np.load(folder / TRACE / "weights.npz"))
    openvino.save_model(Builder(layout, weights).model(), folder / GRAPH, compress_to_fp16=False)


def _fastest_that_agrees(folder: Path, reference: Export) -> Export:
    _write_graphs(folder, reference)
    wanted = unit_length(np.load(folder / TRACE / "samples.npy"))
    for runtime in ("openvino", "openvino-float32"):
        encoder = LocalEncoder(folder, replace(reference, runtime=runtime))
        found = np.concatenate([encoder.encode_documents(SAMPLES), encoder.encode_queries(SAMPLES)])
        if (cosine := float((found * wanted).sum(axis=1).mean())) >= MIN_MEAN_COSINE:
            return replace(reference, runtime=runtime, cosine=cosine)
    return reference


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
