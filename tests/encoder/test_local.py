"""The export against sentence-transformers, which defines the model."""

import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from knowledge_pipeline.encoder.cache import RECORD, cached_export, ensure_export, export_folder
from knowledge_pipeline.encoder.local import LocalEncoder
from knowledge_pipeline.encoder.runtimes import SAMPLES
from knowledge_pipeline.encoder.select import configured_encoder
from knowledge_pipeline.model.errors import PipelineError
from knowledge_pipeline.settings import DEFAULT_MODEL

SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Reset", "배기 필터는 석 달마다 교체합니다.", "Check the hose couplings for leaks, then top up. " * 18]


def reference(model):
    import torch
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu", model_kwargs={"dtype": torch.float32})


def test_the_default_model_agrees_with_float32(encoder):
    export = ensure_export(DEFAULT_MODEL, None)
    assert export.runtime == "openvino"
    # The lengths lie on both sides of the attention window, and of where the last layers stop.
    words = "Check the 배기 hose for leaks, then top up E204 to 0.10 Torr and sign the log. ".split() * 20
    texts = [*TEXTS, *(" ".join(words[:count]) for count in (7, 40, 44, 48, 82, 90, 300))]
    wanted = reference(export.snapshot).encode(texts)
    assert (encoder.encode_documents(texts) * wanted).sum(axis=1).min() >= 0.9999
    exact = LocalEncoder(export_folder(DEFAULT_MODEL, None), export, float32=True)
    assert np.allclose(exact.encode_documents(texts), wanted, atol=1e-4)


def test_a_cpu_without_bf16_gets_float32(encoder):
    program = (
        "import sys; from knowledge_pipeline.encoder import cache, local\n"
        "found = cache.export_folder(sys.argv[1], None), cache.ensure_export(sys.argv[1], None)\n"
        "own, exact = (local.LocalEncoder(*found, float32=asked).encode_documents(sys.argv[2:]) for asked in (0, 1))\n"
        "assert abs(own - exact).max() < 1e-5"
    )
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", program, DEFAULT_MODEL, *TEXTS], env=older, check=True)


def test_a_query_gets_one_vector_whether_alone_beside_others_or_in_a_batch(encoder):
    texts = [*TEXTS, *SAMPLES] * 2
    with ThreadPoolExecutor(8) as pool:
        shared = np.concatenate(list(pool.map(lambda text: encoder.encode_queries([text]), texts)))
    assert (shared * encoder.encode_queries(texts)).sum(axis=1).min() >= 0.9999


def test_the_vocabulary_table_gives_the_tokenizers_ids_or_none(encoder):
    table, tokenizer, pick = encoder.vocabulary(), encoder.tokenizer(), random.Random(0)
    pieces = [*" ".join(SAMPLES).split(), *"aaeé  \n\t\r'_=-.19한漢😀\u0301\u200d", "'s", "Torr", "====", "    "]
    for text in ("".join(pick.choices(pieces, k=pick.randrange(30))) for _ in range(1000)):
        assert table.ids(text) == tokenizer.encode(text).ids
    assert table.ids("valve", special=False) == tokenizer.encode("valve", add_special_tokens=False).ids
    assert table.ids("a<|return|>") is table.ids("a" * 1000) is table.ids("\0") is None


def test_the_tokenizer_is_loaded_only_for_text_that_needs_it(encoder):
    fresh = LocalEncoder(export_folder(DEFAULT_MODEL, None), ensure_export(DEFAULT_MODEL, None))
    fresh.warm_up()
    fresh.encode_documents(TEXTS[:1]), fresh.encode_queries(TEXTS[:1])
    assert not fresh.tokenizer.loaded
    assert fresh.count_tokens(["<|return|>", "a"]) == [1, 1]


def test_only_the_start_of_a_very_long_query_is_read(encoder):
    valve, pump = encoder.encode_queries(["seal " * 520 + end * 80 for end in ("valve ", "pump ")])
    assert np.array_equal(valve, pump)


def test_another_model_brings_its_own_pooling_prompts_and_limit(synced):
    folder = synced.root / "model"
    shutil.copytree(snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]), folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))  # quicker to trace
    prompts = {"prompts": {"query": "question: ", "document": "passage: "}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    synced.configure(more='[encoder]\nmodel = "model"')
    assert synced.search("money back", mode="vector")[0].path == "travel.md"  # still with the release's own model

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KP_CACHE", str(synced.root / "cache"))
        encoder, wanted = configured_encoder(synced.run().settings), reference(str(folder))
        assert encoder.card.max_tokens == 256
        assert np.min((encoder.encode_queries(TEXTS) * wanted.encode_query(TEXTS)).sum(axis=1)) >= 0.998
        assert np.min((encoder.encode_documents(TEXTS) * wanted.encode_document(TEXTS)).sum(axis=1)) >= 0.998
        assert synced.sync().work == {"parsed": 0, "embedded": 3}
        assert synced.search("money back", mode="vector")[0].path == "travel.md"


def test_syncing_and_searching_never_import_torch(synced):
    synced.write("new.md", "Niobium is in stock.")
    program = (
        "import sys; from tests.project import *\n"
        "assert sync(Run(Store(load_settings(sys.argv[1]))), ['main']).work['embedded'] == 1\n"
        "assert KnowledgeBase.open(sys.argv[1]).search('niobium').hits[0].path == 'new.md'\n"
        "assert 'torch' not in sys.modules and 'openvino' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, synced.config], check=True)


def test_an_export_that_has_lost_a_file_does_not_count(encoder, tmp_path):
    folder = export_folder(DEFAULT_MODEL, None)
    shutil.copy(folder / RECORD, tmp_path)
    assert cached_export(folder)
    assert not cached_export(tmp_path)


def test_a_folder_that_is_no_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KP_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "empty").mkdir()
    with pytest.raises(PipelineError, match="empty cannot be loaded"):
        ensure_export(str(folder), None)
