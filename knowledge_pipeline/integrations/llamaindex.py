"""A LlamaIndex retriever."""

import asyncio
from collections.abc import Iterable
from typing import Any

try:
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeRelationship, NodeWithScore, QueryBundle, RelatedNodeInfo, TextNode
except ModuleNotFoundError as error:
    raise ImportError("This needs an extra: pip install 'knowledge-pipeline[llamaindex]'") from error

from knowledge_pipeline.integrations.passages import metadata_of, text_of
from knowledge_pipeline.search.filters import listed
from knowledge_pipeline.search.hits import Hit
from knowledge_pipeline.search.knowledge_base import KnowledgeBase
from knowledge_pipeline.search.ranking import Mode

_FOR_MODELS = ("title", "heading_path", "label")  # LlamaIndex puts all other metadata into prompts too, unless told


class KnowledgeRetriever(BaseRetriever):
    """Searches as fixed principals. Further keywords go to `KnowledgeBase.search`."""

    def __init__(
        self,
        knowledge_base: KnowledgeBase,
        principals: Iterable[str] = (),
        k: int = 4,
        mode: Mode = "hybrid",
        callback_manager: CallbackManager | None = None,
        **search_kwargs: Any,
    ) -> None:
        super().__init__(callback_manager)
        self._base, self._principals = knowledge_base, listed(principals)
        self._options = {"k": k, "mode": mode, **search_kwargs}

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        results = self._base.search(query_bundle.query_str, self._principals, **self._options)
        return [NodeWithScore(node=_node(hit, results.generation), score=hit.score) for hit in results.hits]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(hit: Hit, generation: str) -> TextNode:
    # The score stays out: metadata is part of a node's hash, by which results of several queries are merged.
    metadata = {key: value for key, value in metadata_of(hit, generation).items() if key != "score"}
    unsaid = [key for key in metadata if key not in _FOR_MODELS]
    return TextNode(
        id_=hit.chunk_id,
        text=text_of(hit),
        metadata=metadata,
        excluded_llm_metadata_keys=unsaid,
        excluded_embed_metadata_keys=unsaid,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=hit.document_id)},
    )
