"""Features that are the output of a pretrained encoder's lower layers. Describing them needs no torch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.features.fbank import Fbank
from asr_fst.features.segments import Splitter, in_pieces
from asr_fst.io.audio import to_mono

if TYPE_CHECKING:
    from torch import nn

_SHORTEST = 0.1  # seconds; an encoder's first convolutions need some samples
_LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class FrozenLayers:
    """The first `frozen` of the `layers` of `encoder`, whose name holds its revision. `num_bins` is their width."""

    encoder: str
    frozen: int
    layers: int
    sample_rate: int
    frame_shift: float
    num_bins: int

    @classmethod
    def of(cls, name: str, train_layers: int | None, usual: int) -> "FrozenLayers":
        """All but so many top layers, or else all but the `usual` number."""
        from asr_fst.hub.encoders import read_shape
        from asr_fst.hub.source import Source

        source = Source.find(name)
        rate, shift, width, layers = read_shape(source)
        train_layers = min(usual, layers) if train_layers is None else train_layers
        if train_layers > layers:
            raise InputError(f"it has {layers} layers, and --train-layers is {train_layers}", name)
        source.fetch_weights()
        return cls(source.pinned, layers - train_layers, layers, rate, shift, width)

    def __str__(self) -> str:
        return f"the output of {self.frozen} layers of {self.encoder}"

    def network(self) -> "nn.Module":
        """From 1 x samples to 1 x frames x bins."""
        from torch import nn

        from asr_fst.hub.encoders import load_base
        from asr_fst.hub.source import Source

        base = load_base(Source.find(self.encoder))
        return nn.Sequential(base.stem, base.stack.below(self.frozen)).eval()

    def compute(self, samples: np.ndarray, rate: float, precision: str = "auto") -> np.ndarray:
        """As `Fbank.compute`. The encoder hears long audio in pieces."""
        mono, run = to_mono(samples, rate, self.sample_rate), _runner(self, precision)
        return in_pieces(mono, Splitter(self.sample_rate), run, self.frame_shift)


def with_enough_samples(samples: np.ndarray, rate: int) -> np.ndarray:
    return np.pad(samples, (0, max(0, round(_SHORTEST * rate) - len(samples))))


@functools.lru_cache(2)
def _runner(layers: FrozenLayers, precision: str) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from asr_fst.devices import best_device
    from asr_fst.hub.fast import speed_up

    network = speed_up(layers.network(), device := best_device(), precision)

    def run(samples: np.ndarray) -> np.ndarray:
        padded = torch.tensor(with_enough_samples(samples, layers.sample_rate), dtype=torch.float32, device=device)
        return network(padded[None])[0].float().clamp(-_LARGEST, _LARGEST).cpu().numpy()

    return run


Frontend = Fbank | FrozenLayers  # what turns samples into the frames that a network is trained on


def read_frontend(values: dict[str, Any]) -> Frontend:
    """The reverse of `asdict`."""
    return FrozenLayers(**values) if "encoder" in values else Fbank(**values)
