"""The second step of an export: turns the traced model into an OpenVINO one, and checks it against the original.

Run as a module after `encoder.export` has ended, so that the memory of torch and of OpenVINO is never needed at once.
"""

import shutil
import sys
import traceback
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from knowledge_pipeline.encoder.cache import GRAPH, RECORD, TRACE, Export
from knowledge_pipeline.encoder.local import LocalEncoder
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


def _fastest_that_agrees(folder: Path, reference: Export) -> Export:
    openvino, wanted = import_openvino(), unit_length(np.load(folder / TRACE / "samples.npy"))
    onnx = folder / TRACE / "model.onnx"
    openvino.save_model(openvino.Core().read_model(str(onnx)), folder / GRAPH, compress_to_fp16=False)
    for runtime in ("openvino", "openvino-float32"):
        encoder = LocalEncoder(folder, replace(reference, runtime=runtime))
        found = np.concatenate([encoder.encode_documents(SAMPLES), encoder.encode_queries(SAMPLES)])
        if (cosine := float((found * wanted).sum(axis=1).mean())) >= MIN_MEAN_COSINE:
            return replace(reference, runtime=runtime, cosine=cosine)
    return reference


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
