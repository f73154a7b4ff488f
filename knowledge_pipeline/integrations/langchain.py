"""A LangChain retriever."""

from typing import Any

try:
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import run_in_executor
except ModuleNotFoundError as error:
    raise ImportError("This needs an extra: pip install 'knowledge-pipeline[langchain]'") from error
from pydantic import ConfigDict

from knowledge_pipeline.integrations.passages import metadata_of, text_of
from knowledge_pipeline.search.knowledge_base import KnowledgeBase
from knowledge_pipeline.search.ranking import Mode


class KnowledgeRetriever(BaseRetriever):
    """Searches as fixed principals. It is cheap to make, so make one for each user over a shared `KnowledgeBase`.

    `search_kwargs`, and keywords given to `invoke`, go to `KnowledgeBase.search`. They cannot change the principals.
    """

    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not be ignored

    knowledge_base: KnowledgeBase
    principals: tuple[str, ...] = ()
    k: int = 4
    mode: Mode = "hybrid"
    search_kwargs: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own
        asked = {"k": self.k, "mode": self.mode, **self.search_kwargs, **options}
        results = self.knowledge_base.search(query, self.principals, **asked)
        return [
            Document(text_of(hit), id=hit.chunk_id, metadata=metadata_of(hit, results.generation))
            for hit in results.hits
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        search = self._get_relevant_documents
        return await run_in_executor(None, search, query, run_manager=run_manager.get_sync(), **options)
