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

    def _options(self) -> knf.FbankOptions:
        options = knf.FbankOptions()
        options.frame_opts.samp_freq = self.sample_rate
        options.frame_opts.frame_shift_ms = 1000 * self.frame_shift
        options.frame_opts.dither = 0.0
        options.frame_opts.snip_edges = False
        options.mel_opts.num_bins = self.num_bins
        options.mel_opts.low_freq = self.low_freq
        options.mel_opts.high_freq = self.high_freq
        return options

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The window, and bins x frequencies: the weights of a power spectrum's values."""
        options = self._options()
        window = knf.FeatureWindowFunction(options.frame_opts).window
        return np.array(window), np.array(knf.MelBanks(options.mel_opts, options.frame_opts, 1.0).get_matrix())

    def stream(self) -> knf.OnlineFbank:
        """An extractor that takes mono samples at `sample_rate`, a piece at a time."""
        return knf.OnlineFbank(self._options())

    def feed(self, stream: knf.OnlineFbank, samples: np.ndarray) -> None:
        for start in range(0, len(samples), _BLOCK):
            stream.accept_waveform(self.sample_rate, samples[start : start + _BLOCK].tolist())

    def frames(self, stream: knf.OnlineFbank, start: int, end: int) -> np.ndarray:
        frames = np.empty((end - start, self.num_bins), np.float32)
        for index in range(start, end):
            frames[index - start] = stream.get_frame(index)
        return frames

    def compute(self, samples: np.ndarray, rate: float) -> np.ndarray:
        """Frames x bins, from samples (or channels x samples, which are mixed) at any rate."""
        self.feed(stream := self.stream(), to_mono(samples, rate, self.sample_rate))
        stream.input_finished()
        return self.frames(stream, 0, stream.num_frames_ready)
