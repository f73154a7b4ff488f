"""Turns a sentence-transformers model into an OpenVINO one, and checks it against the original.

Run as a module, so that torch never enters the process that syncs or searches.
"""

import hashlib
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from huggingface_hub import snapshot_download
from msgspec.structs import replace

from knowledge_pipeline.encoder.cache import GRAPH, RECORD, TOKENIZER, Export
from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.encoder.runtimes import MIN_MEAN_COSINE, SAMPLES, import_openvino, load_reference
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.releases import ModelCard

_MAX_TOKENS = 8192
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "*.onnx", "*.h5", "*.ot", "*.msgpack", "*.gguf"]


def _snapshot(model: str, revision: str | None) -> Path:
    if Path(model).is_absolute():
        return Path(model)
    folder = Path(snapshot_download(model, revision=revision, ignore_patterns=[*_OTHER_RUNTIMES, "*.bin"]))
    if not (folder / "model.safetensors").exists() or any(folder.glob("*_Dense")):
        snapshot_download(model, revision=revision, ignore_patterns=_OTHER_RUNTIMES)
    return folder


def _files_digest(snapshot: Path) -> str:
    """Of the files that decide the vectors, so that a copy in a local folder is the same model."""
    digests = {}
    for file in snapshot.rglob("*"):
        name = file.relative_to(snapshot).as_posix()
        superseded = file.suffix == ".bin" and any(file.parent.glob("*.safetensors"))
        foreign = name.startswith((".", "onnx/", "openvino/"))
        if file.suffix in (".json", ".safetensors", ".bin", ".model", ".txt") and not superseded and not foreign:
            with file.open("rb") as stream:
                digests[name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return ids.digest(digests)


def _write_graph(reference: Any, folder: Path) -> None:
    """One unpadded text a request, so the graph needs no batch and no padding mask."""

    class Whole(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.reference = reference

        def forward(self, tokens: Any) -> Any:
            return self.reference({"input_ids": tokens, "attention_mask": torch.ones_like(tokens)})[
                "sentence_embedding"
            ]

    openvino = import_openvino()
    example = torch.arange(5, 37).unsqueeze(0)
    with tempfile.TemporaryDirectory() as scratch:
        onnx = f"{scratch}/model.onnx"
        torch.onnx.export(Whole().eval(), (example,), onnx, dynamo=True, dynamic_shapes=({1: torch.export.Dim.AUTO},))
        openvino.save_model(openvino.Core().read_model(onnx), folder / GRAPH, compress_to_fp16=False)


def _agreement(reference: Any, folder: Path, export: Export) -> float:
    encoder = LocalEncoder(folder, export)
    documents = encoder.encode_documents(SAMPLES) * reference.encode_document(SAMPLES, normalize_embeddings=True)
    queries = encoder.encode_queries(SAMPLES) * reference.encode_query(SAMPLES, normalize_embeddings=True)
    return float(np.concatenate([documents, queries]).sum(axis=1).mean())


def export_model(model: str, revision: str | None, folder: Path) -> None:
    snapshot = _snapshot(model, revision)
    reference = load_reference(str(snapshot), "cpu", "float32")
    folder.mkdir(parents=True)
    tokenizer = getattr(reference.tokenizer, "backend_tokenizer", reference.tokenizer)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    prompts = reference.prompts
    default = prompts.get(reference.default_prompt_name) or ""
    card = ModelCard(
        name=model,
        commit=None if Path(model).is_absolute() else snapshot.name,
        revision=_files_digest(snapshot),
        dimensions=reference.encode("text").shape[0],
        max_tokens=int(min(reference.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)),
        tokenizer=ids.digest(sorted(tokenizer.get_vocab()), tokenizer.encode(" ".join(SAMPLES)).ids),
        query_prompt=prompts.get("query") or default,
        document_prompt=prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default,
    )
    export = Export(card, str(snapshot), "reference", 1.0)
    try:
        _write_graph(reference, folder)
        for runtime in ("openvino", "openvino-float32"):
            cosine = _agreement(reference, folder, replace(export, runtime=runtime))
            if cosine >= MIN_MEAN_COSINE:
                export = replace(export, runtime=runtime, cosine=cosine)
                break
    except Exception:  # an architecture that does not export still works, through sentence-transformers
        (folder / "export-failure.txt").write_text(traceback.format_exc())
    (folder / RECORD).write_bytes(msgspec.json.encode(export))


if __name__ == "__main__":
    try:
        export_model(sys.argv[1], sys.argv[2] or None, Path(sys.argv[3]))
    except Exception as error:
        print(f"\n{type(error).__name__}: {' '.join(str(error).split())[:300]}")
        sys.exit(1)
