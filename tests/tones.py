"""A stand-in for speech and for an acoustic model, in which every word and time is known."""

import numpy as np

from asr_fst.fst.symbols import SymbolTable

TOKENS = SymbolTable(["<blk>", "|", *"EGNOPUW"])


class ToneModel:
    """Hears token `t` in a tone of `200 t + 200` Hz, and the blank in quiet."""

    tokens, sample_rate, frame_shift, folder = TOKENS, 8000, 0.02, None

    def emissions(self, samples):
        frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
        strengths = np.abs(np.fft.rfft(frames))[:, 4 : 4 * len(TOKENS) + 1 : 4]
        strengths[:, 0] = 9
        return (strengths - np.logaddexp.reduce(strengths, 1, keepdims=True)).astype(np.float32)


def speak(text, rate=8000):
    """A tenth of a second for each letter and each word's end; a comma is a second of quiet."""
    time = np.arange(rate // 10) / rate
    tones = {token: 0.3 * np.sin(2 * np.pi * (200 * index + 200) * time) for token, index in TOKENS.ids.items()}
    marks = "".join("_" * 10 if word == "," else f"{word}|_" for word in text.split())
    clean = np.concatenate([tones.get(mark, 0 * time) for mark in marks])
    return (clean + np.random.default_rng(0).normal(0, 1e-3, len(clean))).astype(np.float32)


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()
