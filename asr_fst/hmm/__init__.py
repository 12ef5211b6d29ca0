"""Topologies, transitions and context trees."""
