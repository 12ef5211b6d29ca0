"""The calls that icefall and SpeechBrain users know, over the same code as the commands."""
