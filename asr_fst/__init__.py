"""Speech recognition recipes on weighted finite-state transducers."""
