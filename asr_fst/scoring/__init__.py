"""Error counts, and how sure they are."""
