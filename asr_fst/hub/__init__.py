"""Hugging Face models: finding them, loading them safely, and running them fast."""
