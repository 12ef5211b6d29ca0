"""Corpora and data dirs."""
