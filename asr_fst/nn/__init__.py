"""Encoders and heads, and the model dir that holds them."""
