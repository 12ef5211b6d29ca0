"""When each word and token of a transcript is spoken."""
