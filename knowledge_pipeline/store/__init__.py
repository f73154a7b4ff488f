"""Delta tables and blobs, and the queries that several layers share."""
