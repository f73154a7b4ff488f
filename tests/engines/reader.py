"""Searches without pause, and prints each answer that differs from the one before. An error ends it."""

import json
import os
import re
import signal
import sys
from functools import cache
from itertools import cycle

from knowledge_pipeline import KnowledgeBase
from knowledge_pipeline.encoder.local import LocalEncoder

if __name__ == "__main__":
    # The model would keep every core busy with the same word, and the releases need them more.
    encode = cache(LocalEncoder.encode_queries)
    LocalEncoder.encode_queries = lambda self, texts: encode(self, tuple(texts))
    base, last = KnowledgeBase.open(sys.argv[1]), None
    for mode in cycle(["hybrid", "keyword", "vector"]):
        found = base.search("edition", mode=mode)
        answer = [found.generation, sorted(int(re.findall(r"edition (\d+)", hit.text)[0]) for hit in found.hits)]
        if answer != last:
            if not last:
                os.nice(5)
            print(json.dumps(last := answer), flush=True)
            signal.alarm(600)  # one that is stuck on an old answer must fail the test, and not hang it
