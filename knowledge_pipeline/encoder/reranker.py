"""A cross-encoder, which reads a query and a passage together."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.settings import Settings

_MAX_TOKENS = 512


class Reranker:
    """Loads its model when first used."""

    def __init__(self, model: str) -> None:
        self._name = model
        self._model: Any = None
        self._busy = threading.Lock()  # a tokenizer that truncates cannot be shared

    def scores(self, query: str, passages: Sequence[str]) -> list[float]:
        """Between 0 and 1, one for each passage."""
        if not passages:
            return []
        import torch

        with self._busy:
            self._model = self._model if self._model is not None else self._load()
            pairs = [(query, passage) for passage in passages]
            logits = self._model.predict(
                pairs, batch_size=4, activation_fn=torch.nn.Identity(), show_progress_bar=False
            )
        return list(torch.sigmoid(torch.tensor(logits, dtype=torch.float64)).tolist())

    def _load(self) -> Any:
        import torch
        from sentence_transformers import CrossEncoder
        from transformers.utils import logging

        logging.disable_progress_bar()
        options = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
        advice = "Check `reranker` in the collection's search settings"
        try:
            try:
                model = CrossEncoder(self._name, local_files_only=True, **options)
            except OSError, ValueError:
                model = CrossEncoder(self._name, **options)
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise PipelineError(f"The reranker {self._name} cannot be loaded: {cause}. {advice}.") from None
        # Given an embedding model, the library adds a scoring layer of random weights and only warns.
        trained = any(name.endswith(("Classification", "CausalLM")) for name in model.config.architectures or ())
        if not trained or model.num_labels != 1:
            raise UsageError(f"{self._name} is not a cross-encoder that gives one score. {advice}.")
        model.max_seq_length = min(model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)
        return model


def reranker_named(name: str, settings: Settings) -> Reranker:
    if (folder := settings.resolve(name)).is_dir():
        return _shared(str(folder))
    if name.startswith((".", "/", "~")):
        raise UsageError(f"The folder {folder} does not exist. Check `reranker` in the collection's search settings.")
    return _shared(name)


_shared = cache(Reranker)
