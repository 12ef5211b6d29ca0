"""The compressed graph for embedded decoders."""
