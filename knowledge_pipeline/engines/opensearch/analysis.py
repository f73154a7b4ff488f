"""BM25 in OpenSearch, over two fields.

`terms` holds what `engines.terms` makes of a row, and is what we search. `words` is analysed by the server, for
applications that query the alias with their own client.
"""

from typing import Any

from knowledge_pipeline.engines import terms
from knowledge_pipeline.model.rows import Row

REVISION = f"2.{terms.REVISION}"  # raise it when anything here changes what is indexed
_MAX_QUERY_TERMS = 900  # the server refuses more than 1,024 clauses, filters included
_CHAR_FILTERS = ["separators", "scripts"]
_FILTERS = ["cjk_width", "lowercase", "cjk_bigram", "stems"]

ANALYSIS = {
    "char_filter": {
        # The standard tokenizer would keep `alarms.md` and `max_size` whole, and it takes ㆍ for a letter.
        "separators": {"type": "pattern_replace", "pattern": r"[^\p{L}\p{N}\p{M}]|ㆍ", "replacement": " "},
        # Korean attaches particles to Latin words too, as in E204는.
        "scripts": {"type": "pattern_replace", "pattern": "([가-힣]+)", "replacement": " $1 "},
    },
    "filter": {
        "stems": {"type": "stemmer", "language": "porter2"},
        "first_terms": {"type": "limit", "max_token_count": _MAX_QUERY_TERMS},
    },
    "analyzer": {
        "words": {"char_filter": _CHAR_FILTERS, "tokenizer": "standard", "filter": _FILTERS},
        "query_words": {
            "char_filter": _CHAR_FILTERS,
            "tokenizer": "standard",
            "filter": [*_FILTERS, "unique", "first_terms"],
        },
    },
}

_INTO_WORDS = {"type": "text", "index": False, "copy_to": "words"}
TEXT_FIELDS = {
    "terms": {"type": "text", "analyzer": "whitespace", "index_options": "freqs"},
    "words": {"type": "text", "analyzer": "words", "search_analyzer": "query_words"},
    **dict.fromkeys(("text", "heading_path", "labels"), _INTO_WORDS),
}


def derived_fields(row: Row, row_terms: str) -> dict[str, Any]:
    """What is indexed beside the row's own fields."""
    title = () if row.title in row.heading_path else (row.title,)
    return {"labels": [*title, row.path.rpartition(".")[0]], "terms": row_terms}


def keyword_query(text: str) -> dict[str, Any]:
    asked = [{"term": {"terms": {"value": term, "boost": weight}}} for term, weight in terms.query_terms(text).items()]
    return {"bool": {"should": asked}} if asked else {"match_none": {}}
