"""Filterbanks, the folders that hold them, and their augmentation."""
