"""Outputs that appear whole, and the jobs that make them."""
