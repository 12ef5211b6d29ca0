"""What each family's feature extractor does to one utterance, in torch, so that an exported network includes it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_KALDI_WINDOW, _KALDI_FFT, _KALDI_HOP, _KALDI_EMPHASIS = 400, 512, 160, 0.97


class _MelEnergies(nn.Module):
    """`window` is a matrix that turns a frame of samples into the input of a Fourier transform."""

    basis: Tensor
    filters: Tensor

    def __init__(self, window: np.ndarray, hop: int, filters: Any) -> None:
        super().__init__()
        spectra, self.hop = np.fft.rfft(window).T, hop
        basis = torch.tensor(np.concatenate([spectra.real, spectra.imag]), dtype=torch.float32)
        self.register_buffer("basis", basis[:, None], persistent=False)
        self.register_buffer("filters", torch.as_tensor(filters).float().T[:, :, None].contiguous(), persistent=False)

    def energies(self, samples: Tensor) -> Tensor:
        """1 x frames x bins. These are convolutions, since an int8 export rounds all products of matrices."""
        real, imaginary = functional.conv1d(samples[:, None], self.basis, stride=self.hop).chunk(2, 1)
        return functional.conv1d(real * real + imaginary * imaginary, self.filters).mT


def _variance(centred: Tensor, lost: int = 0) -> Tensor:
    return (centred * centred).sum(1, keepdim=True) / (centred.shape[1] - lost)


class Waveform(nn.Module):
    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.normalises = extractor.do_normalize

    def forward(self, samples: Tensor) -> Tensor:
        centred = samples - samples.mean(1, keepdim=True)
        return centred * torch.rsqrt(_variance(centred) + 1e-7) if self.normalises else samples


class WhisperSpectra(_MelEnergies):
    """Without the padding to 30 seconds."""

    def __init__(self, extractor: Any) -> None:
        super().__init__(np.diag(np.hanning(extractor.n_fft + 1)[:-1]), extractor.hop_length, extractor.mel_filters)

    def forward(self, samples: Tensor) -> Tensor:
        half = self.basis.shape[2] // 2
        levels = self.energies(functional.pad(samples, (half, half), "reflect"))[:, :-1].clamp(min=1e-10).log10()
        return torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) / 4 + 1


class ParakeetSpectra(_MelEnergies):
    def __init__(self, extractor: Any) -> None:
        window = np.pad(np.hanning(extractor.win_length), (extractor.n_fft - extractor.win_length) // 2)
        super().__init__(np.diag(window), extractor.hop_length, extractor.mel_filters.T)
        self.emphasis = extractor.preemphasis or 0.0

    def forward(self, samples: Tensor) -> Tensor:
        samples, half = samples - self.emphasis * functional.pad(samples, (1, 0))[:, :-1], self.basis.shape[2] // 2
        levels = (self.energies(functional.pad(samples, (half, half)))[:, :-1] + 2**-24).log()
        centred = levels - levels.mean(1, keepdim=True)
        return centred / (_variance(centred, 1).sqrt() + 1e-5)


class StackedSpectra(_MelEnergies):
    """Those of w2v-BERT: Kaldi's filterbanks, with neighbouring frames side by side."""

    def __init__(self, extractor: Any) -> None:
        frames = np.eye(_KALDI_WINDOW) - 1 / _KALDI_WINDOW
        frames -= _KALDI_EMPHASIS * np.concatenate([frames[:, :1], frames[:, :-1]], 1)
        window = np.pad(frames * extractor.window * 2**15, ((0, 0), (0, _KALDI_FFT - _KALDI_WINDOW)))
        super().__init__(window, _KALDI_HOP, extractor.mel_filters)
        self.stride = extractor.stride

    def forward(self, samples: Tensor) -> Tensor:
        levels = self.energies(samples).clamp(min=2**-23).log()
        centred = levels - levels.mean(1, keepdim=True)
        scaled = functional.pad(centred * torch.rsqrt(_variance(centred, 1) + 1e-7), (0, 0, 0, self.stride))
        count = levels.shape[1] // self.stride
        return scaled[:, : count * self.stride].reshape(1, count, -1)
