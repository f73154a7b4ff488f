"""A stand-in for an embeddings endpoint, where the model is not the point: a vector counts the hashed words."""

import json
import re
import zlib
from contextlib import contextmanager

from tests.proxy import Answer, proxy_to

DIMENSIONS = 64


def vector(text, salt=b""):
    counts = [0.01] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode() + salt) % DIMENSIONS] += 1
    return counts


def answer(request, salt=b""):
    inputs = json.loads(request.body)["input"]
    return Answer.json(200, {"data": [{"index": at, "embedding": vector(t, salt)} for at, t in enumerate(inputs)]})


@contextmanager
def endpoint(folder):
    """Yields the server, whose `settings` are the keys that lead a project to it."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    with proxy_to("") as server:
        server.rule = answer
        server.settings = {
            "encoder.endpoint": server.address,
            "encoder.model": "words",
            "encoder.dimensions": DIMENSIONS,
            "encoder.tokenizer": str(folder / "tokenizer.json"),
        }
        yield server
