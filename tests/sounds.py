"""Makes audio files for tests."""

import io
from pathlib import Path

import av
import numpy as np
import soundfile

RATE = 16000


def sweep(seconds=3.0, rate=RATE):
    """A rising tone, exact in 16 bits. No part of it is like another, so a shift or a loss shows."""
    time = np.arange(round(seconds * rate)) / rate
    return (np.round(12000 * np.sin(2 * np.pi * (200 * time + 500 * time**2 / seconds))) / 32768).astype(np.float32)


def noise(*shape, seed=0):
    return (np.random.default_rng(seed).integers(-8000, 8000, shape) / 32768).astype(np.float32)


def written(samples, form="WAV", subtype=None, rate=RATE, **options):
    """The bytes of a file, from libsndfile."""
    file, channels = io.BytesIO(), samples.shape[1] if samples.ndim == 2 else 1
    with soundfile.SoundFile(file, "w", rate, channels, subtype, format=form, **options) as sound:
        for start in range(0, len(samples), 1 << 16):  # Its Vorbis encoder takes no more at once.
            sound.write(samples[start : start + (1 << 16)])
    return file.getvalue()


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def encoded(samples, form, codec, rate=RATE, piped=False, video=False, delay=0):
    """The bytes of a file, from FFmpeg. In a pipe it cannot go back to finish a header."""
    file = _Pipe() if piped else io.BytesIO()
    with av.open(file, "w", form) as container:
        sound = codec and container.add_stream(codec, rate, layout="mono")
        if video:
            picture = container.add_stream("mpeg4", 5, width=16, height=16)
            for _ in range(20):
                container.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            container.mux(picture.encode())
        if sound:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, round(delay * rate)
            container.mux(sound.encode(frame) + sound.encode())
    return file.getvalue()


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def likeness(found, expected, shift=0):
    """The correlation of two signals, if `found` may be late by up to `shift` samples."""
    size = min(len(found) - shift, len(expected))
    late = np.correlate(found[: 8000 + shift], expected[:8000]).argmax()
    return np.corrcoef(found[late:][:size], expected[:size])[0, 1]
