"""The first step of an export: describes a sentence-transformers model, and writes its weights or its trace.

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

from knowledge_pipeline.encoder.cache import LAYOUT, RECORD, TABLE, TOKENIZER, TRACE, Export
from knowledge_pipeline.encoder.feeds import Layout
from knowledge_pipeline.encoder.runtimes import SAMPLES, load_reference
from knowledge_pipeline.encoder.vocabulary import write_vocabulary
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


def _layout(reference: Any) -> Layout | None:
    """If it is a model that `encoder.modernbert` can write."""
    if [type(module).__name__ for module in reference][:2] != ["Transformer", "Pooling"]:
        return None
    config = reference[0].auto_model.config
    if (
        config.model_type != "modernbert"
        or reference[1].pooling_mode != "cls"
        or any(type(module).__name__ != "Normalize" for module in list(reference)[2:])
        or config.hidden_activation not in ("silu", "gelu")
        or any((config.attention_bias, config.mlp_bias, config.norm_bias))
        or (not reference[1].include_prompt and any(reference.prompts.values()))
    ):
        return None
    overall, near = (config.rope_parameters[kind]["rope_theta"] for kind in ("full_attention", "sliding_attention"))
    return Layout(
        width=config.hidden_size,
        heads=config.num_attention_heads,
        local=tuple(kind == "sliding_attention" for kind in config.layer_types),
        window=config.local_attention // 2,
        thetas=(overall, near),
        epsilon=config.norm_eps,
        activation=config.hidden_activation,
    )


def _write_weights(reference: Any, layout: Layout, folder: Path) -> None:
    weights = {name: tensor.numpy() for name, tensor in reference[0].auto_model.state_dict().items()}
    np.save(folder / TABLE, weights.pop("embeddings.tok_embeddings.weight").astype(np.float16))
    np.savez(folder / TRACE / "weights.npz", **weights)
    (folder / LAYOUT).write_bytes(msgspec.json.encode(layout))


def _card(model: str, snapshot: Path, reference: Any, folder: Path) -> ModelCard:
    folder.mkdir(parents=True)
    tokenizer = getattr(reference.tokenizer, "backend_tokenizer", reference.tokenizer)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    write_vocabulary(tokenizer, folder, SAMPLES)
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
    layout = _layout(reference)
    export = Export(_card(model, snapshot, reference, folder), str(snapshot), "reference", 1.0, packed=bool(layout))
    (trace := folder / TRACE).mkdir()
    (trace / RECORD).write_bytes(msgspec.json.encode(export))
    np.save(
        trace / "samples.npy", np.concatenate([reference.encode_document(SAMPLES), reference.encode_query(SAMPLES)])
    )
    try:
        if layout:
            _write_weights(reference, layout, folder)
        else:
            _write_onnx(reference, str(trace / "model.onnx"))
    except Exception:  # with nothing to convert, it runs through sentence-transformers
        (folder / "export-failure.txt").write_text(traceback.format_exc())


if __name__ == "__main__":
    try:
        export_model(sys.argv[1], sys.argv[2] or None, Path(sys.argv[3]))
    except Exception as error:
        print(f"\n{type(error).__name__}: {' '.join(str(error).split())[:300]}")
        sys.exit(1)
