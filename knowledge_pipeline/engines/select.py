"""Opens the engine that the settings name."""

from knowledge_pipeline.engines.base import Engine
from knowledge_pipeline.store.catalog import Store


def open_engine(store: Store, collection: str) -> Engine:
    if store.settings.index != "embedded":
        from knowledge_pipeline.engines.opensearch.engine import OpenSearchEngine

        return OpenSearchEngine(store, collection)
    from knowledge_pipeline.engines.embedded.engine import EmbeddedEngine

    return EmbeddedEngine(store.settings.local_state / "indexes" / collection)
