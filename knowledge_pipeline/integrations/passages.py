"""A hit as the text and metadata that retrieval frameworks pass around."""

from typing import Any

import msgspec

from knowledge_pipeline.search.hits import Hit


def text_of(hit: Hit) -> str:
    """The passage, between its neighbours if the search asked for them."""
    return "\n\n".join([*(other.text for other in hit.before), hit.text, *(other.text for other in hit.after)])


def metadata_of(hit: Hit, generation: str) -> dict[str, Any]:
    """Only JSON values, since frameworks store and trace them."""
    given = {key: value for key, value in msgspec.to_builtins(hit).items() if key not in ("text", "before", "after")}
    cited = {"citation": hit.citation.id, "label": hit.citation.label, "places": given["citation"]["places"]}
    return {**given, **cited, "generation": generation}
