"""Sums over the paths of a graph, and their gradients."""
