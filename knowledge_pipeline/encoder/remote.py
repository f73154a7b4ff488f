"""A model behind an OpenAI-compatible embeddings endpoint, such as TEI, vLLM or Ollama."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import msgspec
import numpy as np
import requests
from msgspec import Struct
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from knowledge_pipeline.encoder.runtimes import unit_length
from knowledge_pipeline.encoder.tokens import Counting
from knowledge_pipeline.model.errors import InputRejected, PipelineError, UsageError
from knowledge_pipeline.model.releases import ModelCard
from knowledge_pipeline.model.rows import Vectors
from knowledge_pipeline.settings.encoder import EncoderSettings

_REQUESTS_AT_ONCE = 4
_SPECIAL_TOKENS = 4
_REJECTED = (400, 413, 422)
_BUSY = (408, 429, 500, 502, 503, 504)


class _Item(Struct):
    index: int
    embedding: list[float]


class _Answer(Struct):
    data: list[_Item]


def _session(retries: int) -> requests.Session:
    """It backs off exponentially, or for as long as a Retry-After header asks."""
    retry = Retry(
        retries,
        status_forcelist=_BUSY,
        allowed_methods=None,
        backoff_factor=0.5,
        backoff_jitter=0.2,
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


class RemoteEncoder(Counting):
    def __init__(self, card: ModelCard, settings: EncoderSettings, tokenizer: str) -> None:
        super().__init__(card, lambda: _tokenizer_file(tokenizer))
        self._url = f"{card.endpoint}/embeddings"
        self._inputs = settings.batch_size
        # The key is for the endpoint in today's settings, and goes to no other.
        key = os.environ.get(settings.api_key_env) if card.endpoint == settings.base_url else None
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._key_name = settings.api_key_env
        self._patient, self._hurried = _session(settings.retries), _session(min(2, settings.retries))

    def batch_size(self) -> int:
        return 4 * _REQUESTS_AT_ONCE * self._inputs

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        return self._encode([self.card.document_prompt + text for text in texts], self._patient)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._encode([self._fitted(self.card.query_prompt + text) for text in texts], self._hurried)

    def warm_up(self) -> None:
        self.tokenizer()

    def _fitted(self, query: str) -> str:
        """An endpoint may refuse what is too long. A short query is known to fit without loading the tokenizer."""
        room = self.card.max_tokens - _SPECIAL_TOKENS
        offsets = self.tokenizer().encode(query, add_special_tokens=False).offsets if len(query.encode()) > room else []
        return query[: offsets[room][0]] if len(offsets) > room else query

    def _encode(self, inputs: list[str], session: requests.Session) -> Vectors:
        batches = batched(inputs, self._inputs, strict=False)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            rows = [row for answer in pool.map(lambda batch: self._request(batch, session), batches) for row in answer]
        return unit_length(np.array(rows, np.float32).reshape(len(inputs), self.card.dimensions))

    def _request(self, inputs: Sequence[str], session: requests.Session) -> list[list[float]]:
        """The server's own message is left out of errors: it may quote the documents."""
        body = {"model": self.card.name, "input": inputs, "encoding_format": "float"}
        try:
            response = session.post(self._url, json=body, headers=self._headers, timeout=(10, 300))
            response.raise_for_status()
            items = sorted(msgspec.json.decode(response.content, type=_Answer).data, key=lambda item: item.index)
        except requests.HTTPError:
            advice = {
                **dict.fromkeys((401, 403), f"Set {self._key_name} to a valid key."),
                **dict.fromkeys(_BUSY, "It stayed so through every retry; run again later."),
            }.get(response.status_code, "Check `endpoint`, `model`, `batch_size` and `max_tokens` in [encoder].")
            kind = InputRejected if response.status_code in _REJECTED else PipelineError
            raise kind(f"{self._url} answered {response.status_code} {response.reason}. {advice}") from None
        except requests.RequestException as error:
            raise PipelineError(
                f"{self._url} cannot be reached ({type(error).__name__}). Check that it runs."
            ) from None
        except msgspec.DecodeError as error:
            raise PipelineError(f"{self._url} gave no OpenAI-style embeddings ({error}). Check `endpoint`.") from None
        if [item.index for item in items] != list(range(len(inputs))):
            raise PipelineError(f"{self._url} gave {len(items)} vectors for {len(inputs)} inputs. Nothing was stored.")
        if other := {len(item.embedding) for item in items} - {self.card.dimensions}:
            raise PipelineError(
                f"{self._url} gives vectors of {other.pop()} dimensions, and {self.card.name} is set up with "
                f"{self.card.dimensions}. Check which model it serves, and `dimensions` in [encoder]."
            )
        return [item.embedding for item in items]


def _tokenizer_file(name: str) -> str:
    if Path(name).is_absolute():
        return name if Path(name).is_file() else f"{name}/tokenizer.json"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "tokenizer.json")
        return cached if isinstance(cached, str) else str(hf_hub_download(name, "tokenizer.json"))
    except Exception as error:  # the hub's client raises errors of several libraries
        raise UsageError(
            f"Chunks are counted with the model's tokenizer, and {name} has none on the model hub "
            f"({type(error).__name__}). Set `tokenizer` in [encoder] to a hub name or a tokenizer.json."
        ) from None
