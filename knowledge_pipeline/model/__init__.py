"""Records, ids, access rules and errors. No I/O."""
