"""NIST's CTM format, which has a line for each word."""


def ctm_line(
    name: str, word: str, start: float, end: float, confidence: float | None = None, channel: int | str = 1
) -> str:
    """`recording channel start duration word`, and the confidence if there is one. Times are in seconds."""
    line = f"{name} {channel} {start:.3f} {end - start:.3f} {word}"
    return f"{line}\n" if confidence is None else f"{line} {confidence:.3f}\n"
