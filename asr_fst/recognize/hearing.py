"""The two ways from blocks of samples to utterances: a network runs on whole pieces, or on the samples as they come."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from asr_fst.features.segments import Piece, Splitter
from asr_fst.lattice.hypothesis import Transcript
from asr_fst.recognize.listener import Judge, Listener, Utterance
from asr_fst.recognize.live import LiveNetwork


class Hearing(Protocol):
    def push(self, samples: np.ndarray) -> list[Transcript]:
        """The utterances that end in these samples, with or without words."""

    def partial(self) -> Transcript:
        """The one that has not ended."""

    def finish(self) -> list[Transcript]: ...


def worth_telling(transcripts: list[Transcript]) -> list[Transcript]:
    return [transcript for transcript in transcripts if transcript or transcript.no_match]


class InPieces:
    """Cuts the audio by its loudness, and recognises each piece."""

    def __init__(self, splitter: Splitter, recognize: Callable[[Piece], list[Transcript]]) -> None:
        self._splitter, self._recognize = splitter, recognize

    def push(self, samples: np.ndarray) -> list[Transcript]:
        return self._heard(self._splitter.push(samples))

    def partial(self) -> Transcript:
        return Transcript.joined(self._heard(self._splitter.open_piece()))

    def finish(self) -> list[Transcript]:
        return self._heard(self._splitter.finish())

    def _heard(self, pieces: list[Piece]) -> list[Transcript]:
        return [transcript for piece in pieces for transcript in self._recognize(piece)]


class Continuously:
    """A streaming network runs on without a break, and the search finds where utterances end."""

    def __init__(self, network: LiveNetwork, listener: Listener, judge: Judge, rate: int) -> None:
        self._network, self._listener, self._judge, self._rate, self._samples = network, listener, judge, rate, 0

    def push(self, samples: np.ndarray) -> list[Transcript]:
        self._samples += len(samples)
        return list(map(self._transcript, self._listener.push(self._network.push(samples))))

    def partial(self) -> Transcript:
        return self._transcript(self._listener.partial())

    def finish(self) -> list[Transcript]:
        return list(map(self._transcript, [*self._listener.push(self._network.finish()), self._listener.finish()]))

    def _transcript(self, utterance: Utterance) -> Transcript:
        return self._judge.transcript(utterance, duration=self._samples / self._rate)
