"""Beam search, lattices and rescoring."""
