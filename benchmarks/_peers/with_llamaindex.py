"""One LlamaIndex ingestion of `docs` into its own stores, in the current folder. The argument is the model.

What it encodes is noted in `encoded.jsonl`.
"""

import json
import sys
from pathlib import Path

from llama_index.core import SimpleDirectoryReader
from llama_index.core.ingestion import DocstoreStrategy, IngestionPipeline
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.embeddings.huggingface import HuggingFaceEmbedding


class Embedding(HuggingFaceEmbedding):
    def _get_text_embeddings(self, texts):
        with Path("encoded.jsonl").open("a") as notes:
            print(json.dumps(texts), file=notes)
        return super()._get_text_embeddings(texts)


saved = Path("pipeline").exists()
vectors = SimpleVectorStore.from_persist_path("vectors.json") if saved else SimpleVectorStore()
pipeline = IngestionPipeline(
    transformations=[SentenceSplitter(chunk_size=512, chunk_overlap=0), Embedding(sys.argv[1])],
    docstore=SimpleDocumentStore(),
    docstore_strategy=DocstoreStrategy.UPSERTS_AND_DELETE,
    vector_store=vectors,
)
if saved:
    pipeline.load("pipeline")
pipeline.run(documents=SimpleDirectoryReader("docs", recursive=True, filename_as_id=True).load_data())
pipeline.persist("pipeline")
vectors.persist("vectors.json")
