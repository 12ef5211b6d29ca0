"""Lexicons, spelling and the lang dir."""
