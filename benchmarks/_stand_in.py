"""`kp`, with a random vector for each chunk in place of the model's. Queries are really encoded.

A small batch, as an edit brings, is also put through the model, so that it takes as long as it really would.
"""

import zlib

_SMALL_BATCH = 32


def install():
    import numpy as np

    from knowledge_pipeline.encoder.local import LocalEncoder

    real = LocalEncoder.encode_documents

    def encode(encoder, texts):
        if len(texts) <= _SMALL_BATCH:
            real(encoder, texts)
        vectors = np.empty((len(texts), encoder.card.dimensions), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            np.random.default_rng(zlib.crc32(text.encode())).standard_normal(dtype=np.float32, out=vector)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    LocalEncoder.encode_documents = encode


if __name__ == "__main__":
    import gc

    from knowledge_pipeline.cli.main import main

    gc.disable()
    install()
    gc.enable()
    main()
