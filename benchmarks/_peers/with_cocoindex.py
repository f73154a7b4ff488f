"""One CocoIndex update of `docs` into LanceDB, in the current folder. The first argument is the model.

With --live it keeps running, and with --stand-in it gives random vectors. What it encodes is noted in `encoded.jsonl`.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cocoindex as coco
import numpy as np
from cocoindex.connectors import lancedb, localfs
from cocoindex.ops.sentence_transformers import SentenceTransformerEmbedder
from cocoindex.ops.text import RecursiveSplitter
from cocoindex.resources.file import PatternFilePathMatcher
from cocoindex.resources.id import IdGenerator
from numpy.typing import NDArray

DATABASE = coco.ContextKey("database")
EMBEDDER = coco.ContextKey("embedder", detect_change=True)
SPLITTER = RecursiveSplitter()
LIVE = "--live" in sys.argv


class Noting:
    def __init__(self, model):
        self._model = model

    def __getattr__(self, name):
        return getattr(self._model, name)

    def encode(self, texts, **options):
        if "--stand-in" in sys.argv:
            return np.random.default_rng().random((len(texts), self.get_sentence_embedding_dimension()), np.float32)
        with Path("encoded.jsonl").open("a") as notes:
            print(json.dumps(texts), file=notes)
        return self._model.encode(texts, **options)


class Embedder(SentenceTransformerEmbedder):
    def _get_model(self):
        return Noting(super()._get_model())


@dataclass
class Passage:
    id: int
    path: str
    text: str
    vector: Annotated[NDArray, EMBEDDER]


@coco.lifespan
async def resources(builder):
    builder.settings.db_path = Path("cocoindex.db")
    builder.provide(DATABASE, await lancedb.connect_async("lancedb"))
    builder.provide(EMBEDDER, Embedder(sys.argv[1]))
    yield


@coco.fn
async def add_passage(chunk, path, ids, table):
    vector = await coco.use_context(EMBEDDER).embed(chunk.text)
    table.declare_row(row=Passage(await ids.next_id(chunk.text), path, chunk.text, vector))


@coco.fn(memo=True)
async def add_file(file, table):
    # About 512 tokens, and no overlap, as on the other two sides.
    chunks = SPLITTER.split(await file.read_text(), chunk_size=2000, chunk_overlap=0, language="markdown")
    await coco.map(add_passage, chunks, str(file.file_path.path), IdGenerator(), table)


@coco.fn
async def update(folder):
    schema = await lancedb.TableSchema.from_class(Passage, primary_key=["id"])
    table = await lancedb.mount_table_target(DATABASE, "passages", schema)
    matcher = PatternFilePathMatcher(included_patterns=["**/*.md"])
    files = localfs.walk_dir(folder, recursive=True, path_matcher=matcher, live=LIVE)
    await coco.mount_each(add_file, files.items(), table)


coco.App(coco.AppConfig(name="benchmark"), update, folder=Path("docs")).update_blocking(live=LIVE)
