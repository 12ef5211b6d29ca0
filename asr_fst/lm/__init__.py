"""Language models: ARPA files, their estimation, and G."""
