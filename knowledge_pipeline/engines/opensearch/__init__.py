"""One write-blocked OpenSearch index for each generation, behind an alias."""
