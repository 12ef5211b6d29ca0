"""ARPA models: reading, estimation and G."""
