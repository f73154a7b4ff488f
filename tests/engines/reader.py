"""Searches without pause, and prints each answer that differs from the one before. An error ends it."""

import json
import re
import sys
from itertools import cycle

from knowledge_pipeline import KnowledgeBase

if __name__ == "__main__":
    base, last = KnowledgeBase.open(sys.argv[1]), None
    for mode in cycle(["hybrid", "keyword", "vector"]):
        found = base.search("edition", mode=mode)
        answer = [found.generation, sorted(int(re.findall(r"edition (\d+)", hit.text)[0]) for hit in found.hits)]
        if answer != last:
            print(json.dumps(last := answer), flush=True)
