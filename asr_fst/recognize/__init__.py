"""From audio or emissions to words."""
