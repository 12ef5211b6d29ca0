"""Audio, array files, and the fingerprints of files."""
