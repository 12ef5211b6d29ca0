"""The one filterbank, for training and for recognition. It needs neither torch nor lhotse."""

from dataclasses import dataclass

import kaldi_native_fbank as knf
import numpy as np

from asr_fst.io.audio import to_mono

_BLOCK = 1 << 16  # samples handed over at a time, since the library wants a list
CEPSTRA = 13
DECIBEL = np.log(10) / 10  # in log energy
FLOOR = -15.9375  # the log energy of digital silence: that of float32's epsilon, as float16 stores it


def cepstral_basis(bins: int) -> np.ndarray:
    """Bins x `CEPSTRA`: multiplying log mel energies by it gives cepstra."""
    return np.cos(np.outer(np.arange(bins) + 0.5, np.arange(CEPSTRA)) * (np.pi / bins))


@dataclass(frozen=True)
class Fbank:
    """Kaldi's log mel energies of samples in [-1, 1], with sherpa-onnx's settings: no dither, `snip_edges` off."""

    sample_rate: int = 16000
    num_bins: int = 80
    frame_shift: float = 0.01
    low_freq: float = 20.0
    high_freq: float = -400.0  # counted down from half the sample rate

    def stream(self) -> knf.OnlineFbank:
        """An extractor that takes mono samples at `sample_rate`, a piece at a time."""
        options = knf.FbankOptions()
        options.frame_opts.samp_freq = self.sample_rate
        options.frame_opts.frame_shift_ms = 1000 * self.frame_shift
        options.frame_opts.dither = 0.0
        options.frame_opts.snip_edges = False
        options.mel_opts.num_bins = self.num_bins
        options.mel_opts.low_freq = self.low_freq
        options.mel_opts.high_freq = self.high_freq
        return knf.OnlineFbank(options)

    def compute(self, samples: np.ndarray, rate: float) -> np.ndarray:
        """Frames x bins, from samples (or channels x samples, which are mixed) at any rate."""
        mono, stream = to_mono(samples, rate, self.sample_rate), self.stream()
        for start in range(0, len(mono), _BLOCK):
            stream.accept_waveform(self.sample_rate, mono[start : start + _BLOCK].tolist())
        stream.input_finished()
        frames = np.empty((stream.num_frames_ready, self.num_bins), np.float32)
        for index in range(len(frames)):
            frames[index] = stream.get_frame(index)
        return frames
