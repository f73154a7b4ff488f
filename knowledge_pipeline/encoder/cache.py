"""The per-user cache of exported models. A model is exported once, in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.model.releases import ModelCard

EXPORT_REVISION = 5  # raise it when `encoder.export` writes something else
TRACE = "trace"  # a folder that the first step of an export leaves for the second
RECORD, TOKENIZER, GRAPH = "export.json", "tokenizer.json", "model.xml"
LAYOUT, TABLE = "layout.json", "tokens.npy"  # only with a graph of our own


class Export(Struct, frozen=True):
    card: ModelCard
    snapshot: str  # the folder of the model's own files
    # The fastest way to run it that agreed with sentence-transformers in float32.
    runtime: Literal["openvino", "openvino-float32", "reference"]
    cosine: float
    packed: bool = False  # the graph is our own, not a trace


def export_folder(model: str, revision: str | None) -> Path:
    from platformdirs import user_cache_path

    root = Path(os.environ.get("KP_CACHE") or user_cache_path("knowledge-pipeline"))
    files = sorted(Path(model).rglob("*")) if Path(model).is_absolute() else []
    stamps = [f"{file}:{file.stat().st_size}:{file.stat().st_mtime_ns}" for file in files if file.is_file()]
    return root / "models" / f"{Path(model).name}-{ids.digest(model, revision, stamps, EXPORT_REVISION)[:12]}"


def cached_export(folder: Path) -> Export | None:
    """None also if it is incomplete: what cleans a cache removes single files."""
    try:
        export = msgspec.json.decode((folder / RECORD).read_bytes(), type=Export)
    except FileNotFoundError, msgspec.DecodeError:
        return None
    model = [folder / GRAPH, (folder / GRAPH).with_suffix(".bin")]
    model += [folder / LAYOUT, folder / TABLE] if export.packed else []
    needed = [Path(export.snapshot)] if export.runtime == "reference" else model
    return export if all(path.exists() for path in (folder / TOKENIZER, *needed)) else None


def ensure_export(model: str, revision: str | None) -> Export:
    """`model` is a name on the model hub or an absolute path."""
    folder = export_folder(model, revision)
    if export := cached_export(folder):
        return export
    if Path(model).is_absolute() and not any(Path(model, name).exists() for name in ("config.json", "modules.json")):
        raise _unloadable(model, "it has neither a config.json nor a modules.json")
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not cached_export(folder):
            shutil.rmtree(folder, ignore_errors=True)
            _step(model, "export", model, revision or "", str(folder))
            _step(model, "convert", str(folder))
    export = cached_export(folder)
    assert export
    return export


def _step(model: str, module: str, *arguments: str) -> None:
    command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = (done.stdout.strip() or done.stderr.strip()).rpartition("\n")[2] or f"exit status {done.returncode}"
        raise _unloadable(model, cause)


def _unloadable(model: str, cause: str) -> PipelineError:
    return PipelineError(
        f"The model {model} cannot be loaded: {cause.rstrip('.')}. Check `model` in [encoder] and the "
        "connection to the model hub, or set `model` to a local folder."
    )
