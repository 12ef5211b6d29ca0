"""The calls that users of icefall, SpeechBrain and torch know, and the k2 engine."""
