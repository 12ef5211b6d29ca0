"""Lexicons, units and the lang dir."""
