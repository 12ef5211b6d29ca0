"""Recipes: their settings, their stages, and the jobs that run them here or on Slurm."""
