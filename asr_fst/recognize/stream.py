"""`Stream`: recognition of audio as it comes."""

from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.lattice.hypothesis import Transcript
from asr_fst.recognize.hearing import Hearing, worth_telling
from asr_fst.recognize.samples import Converter, as_samples


class Stream:
    """Live audio, from `Recognizer.stream`. Final results do not depend on the sizes of the pieces that go in."""

    def __init__(self, channels: int, converter: Converter, hearing: Hearing) -> None:
        self._channels, self._converter, self._hearing = channels, converter, hearing
        self._channels_first = self._finished = False

    def accept(self, samples: Any) -> list[Transcript]:
        """Takes more samples, and gives each utterance that ends in them, and has words or is no match."""
        return self._push(self._by_channel(as_samples(samples)))

    def partial(self) -> Transcript:
        """The words of the utterance that has not ended yet, which may change."""
        return Transcript([]) if self._finished else self._hearing.partial()

    def finish(self) -> list[Transcript]:
        """Ends the audio, and gives the last final results."""
        return [] if self._finished else self._push(None)

    def _push(self, block: np.ndarray | None) -> list[Transcript]:
        if self._finished:
            raise InputError("this stream has finished; `Recognizer.stream` starts another")
        self._finished = block is None
        ended = [heard for ready in self._converter.push(block) for heard in self._hearing.push(ready)]
        return worth_telling(ended + self._hearing.finish() if self._finished else ended)

    def _by_channel(self, samples: np.ndarray) -> np.ndarray:
        """Samples x channels. A square piece lies as the one before it did."""
        if not samples.size or (samples.ndim == 1 and self._channels == 1):
            return samples.reshape(-1, self._channels)
        if samples.ndim == 1 or self._channels not in samples.shape:
            shape = f"no axis of {self._channels} for its channels"
            raise InputError(f"a piece of the shape {samples.shape} has {shape}; `stream` takes their number")
        if samples.shape[0] != samples.shape[1]:
            self._channels_first = len(samples) == self._channels
        return samples.T if self._channels_first else samples
