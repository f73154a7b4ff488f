"""The first step of an export: describes a sentence-transformers model, and traces it for `encoder.convert`.

Run as a module, so that torch never enters the process that syncs or searches.
"""

import hashlib
import sys
import traceback
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from huggingface_hub import snapshot_download

from knowledge_pipeline.encoder.cache import RECORD, TOKENIZER, TRACE, Export
from knowledge_pipeline.encoder.runtimes import SAMPLES, load_reference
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


def _write_onnx(reference: Any, onnx: str) -> None:
    """One unpadded text a request, so the graph needs no batch and no padding mask."""

    class Whole(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.reference = reference

        def forward(self, tokens: Any) -> Any:
            return self.reference({"input_ids": tokens, "attention_mask": torch.ones_like(tokens)})[
                "sentence_embedding"
            ]

    example = torch.arange(5, 37).unsqueeze(0)
    torch.onnx.export(Whole().eval(), (example,), onnx, dynamo=True, dynamic_shapes=({1: torch.export.Dim.AUTO},))


def _card(model: str, snapshot: Path, reference: Any, folder: Path) -> ModelCard:
    folder.mkdir(parents=True)
    tokenizer = getattr(reference.tokenizer, "backend_tokenizer", reference.tokenizer)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    prompts = reference.prompts
    default = prompts.get(reference.default_prompt_name) or ""
    return ModelCard(
        name=model,
        commit=None if Path(model).is_absolute() else snapshot.name,
        revision=_files_digest(snapshot),
        dimensions=reference.encode("text").shape[0],
        max_tokens=int(min(reference.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)),
        tokenizer=ids.digest(sorted(tokenizer.get_vocab()), tokenizer.encode(" ".join(SAMPLES)).ids),
        query_prompt=prompts.get("query") or default,
        document_prompt=prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default,
    )


def export_model(model: str, revision: str | None, folder: Path) -> None:
    snapshot = _snapshot(model, revision)
    reference = load_reference(str(snapshot), "cpu", "float32")
    export = Export(_card(model, snapshot, reference, folder), str(snapshot), "reference", 1.0)
    (trace := folder / TRACE).mkdir()
    (trace / RECORD).write_bytes(msgspec.json.encode(export))
    np.save(
        trace / "samples.npy", np.concatenate([reference.encode_document(SAMPLES), reference.encode_query(SAMPLES)])
    )
    try:
        _write_onnx(reference, str(trace / "model.onnx"))
    except Exception:  # with nothing to convert, it runs through sentence-transformers
        (folder / "export-failure.txt").write_text(traceback.format_exc())


if __name__ == "__main__":
    try:
        export_model(sys.argv[1], sys.argv[2] or None, Path(sys.argv[3]))
    except Exception as error:
        print(f"\n{type(error).__name__}: {' '.join(str(error).split())[:300]}")
        sys.exit(1)
