"""The serverless engine: tantivy for keywords, memory-mapped segments for rows and vectors."""
