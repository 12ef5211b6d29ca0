"""Grapheme-to-phoneme conversion: learns from a lexicon how other words are pronounced."""
