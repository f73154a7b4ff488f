"""Keeps the stored signatures complete."""

from collections.abc import Callable, Iterable

import polars as pl

from knowledge_pipeline.model.relations import Signature
from knowledge_pipeline.stages.relate.documents import Documents
from knowledge_pipeline.store.frames import to_frame
from knowledge_pipeline.store.table import among

_COLUMNS = ("text_digest", "keys", "sketch")


def signed(
    documents: Documents, method: str, sign: Callable[[set[str]], Iterable[Signature]]
) -> tuple[pl.DataFrame, set[str]]:
    """The signatures of the collection's texts, and the texts that got theirs just now."""
    table, texts = documents.run.store.signatures[documents.tenant], documents.listing["text_digest"]
    stored = table.scan().filter(among("text_digest", texts), method=method).select(_COLUMNS).collect()
    missing = set(texts.filter(~texts.is_in(stored["text_digest"].implode())))
    if not (new := list(sign(missing)) if missing else []):
        return stored, set()
    table.commit(lambda: new)
    return pl.concat([stored, to_frame(Signature, new).select(_COLUMNS)]), {row.text_digest for row in new}
