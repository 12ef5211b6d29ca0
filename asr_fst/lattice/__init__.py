"""Lattices, the decode dirs that hold them, and rescoring."""
