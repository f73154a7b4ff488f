"""How much of a query one sentence says. BM25 cannot tell a statement of it from its words strewn over a passage."""

import math
import re
from collections.abc import Sequence

from knowledge_pipeline.engines.terms import CJK, plain, query_words
from knowledge_pipeline.model.rows import Row

_END = re.compile(r"[.!?]\s|\n")
_MOST_WORDS = 40


def coverage(query: str, rows: Sequence[Row]) -> list[tuple[float, float]]:
    """For each row, the share of the query's words in its best sentence, and the share in its headings.

    Headings count as a sentence too. A word counts the less, the more of these rows have it.
    """
    # Stemming every sentence would cost more than the search. A stem begins its words, but for `studi` and `study`.
    stems = [stem.removesuffix("i") for stem in query_words(query) if len(stem) > 1]
    asked = list(dict.fromkeys((*stems, *(word[:2] for word in CJK.findall(plain(query))))))[:_MOST_WORDS]
    if len(asked) < 2:
        return [(0, 0)] * len(rows)
    texts = [plain(" ".join((row.title, *row.heading_path, "\n")) + row.text) for row in rows]
    held = [[word for word in asked if word in text] for text in texts]
    counts = {word: count for word in asked if (count := sum(word in own for own in held))}
    weights = {word: 0.5 + math.log((len(rows) + 1.5) / (count + 0.5)) for word, count in counts.items()}
    whole, shares = sum(weights.values()) or 1, []
    for text, own in zip(texts, held, strict=True):
        headings, _, body = text.partition("\n")
        sums = [sum([weights[word] for word in own if word in part]) for part in (headings, *_END.split(body))]
        shares.append((max(sums) / whole, sums[0] / whole))
    return shares
