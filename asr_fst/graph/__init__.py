"""Topologies, LG, HLG and training graphs."""
