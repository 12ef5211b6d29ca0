"""The graph type, its operations and its file formats."""
