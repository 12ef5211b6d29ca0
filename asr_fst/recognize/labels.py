"""Reads another tool's list of CTC labels, and brings its logits into the shape that our graphs expect."""

import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import frozen
from asr_fst.fst.dense import as_array
from asr_fst.fst.symbols import SymbolTable
from asr_fst.jit import hot_kernel
from asr_fst.lang.reserved import BLANK, DISAMBIGUATION
from asr_fst.lang.spelling import WORD_END, WORD_ENDS, WORD_START, is_bracketed, token_text
from asr_fst.search.emissions import as_log_probs

_NAMED_BLANK = re.compile(r"|[<\[](pad|blank|blk)[>\]]", re.IGNORECASE)
_UNKNOWN = "\u2047"  # as sentencepiece and pyctcdecode print <unk>


def _listed(labels: Iterable[str] | Mapping[str, int]) -> list[str]:
    if isinstance(labels, Mapping):
        try:
            names = {operator.index(column): label for label, column in labels.items()}
        except TypeError:
            raise InputError("a dict of labels must give each one's column, as `tokenizer.get_vocab()` does") from None
        labels = [names.get(column, "<unused>") for column in range(max(names, default=-1) + 1)]
    listed = list(labels)
    if isinstance(labels, set | frozenset) or not all(isinstance(label, str) for label in listed):
        raise InputError("the labels must be a list of strings, in the order of the logits' columns")
    return [str(label) for label in listed]


def _as_tokens(labels: list[str]) -> tuple[list[str], str]:
    """Our token for each label, or the blank if it writes nothing; and the token that only parts words, if any."""
    if not any(map(_NAMED_BLANK.fullmatch, labels)):  # DeepSpeech's blank, and torchaudio's
        labels = ["" if label == "_" or (label == "-" and not at) else label for at, label in enumerate(labels)]
    labels = ["" if is_bracketed(x) and x not in WORD_ENDS or _UNKNOWN in x else x for x in labels]
    if any(label.startswith("##") and label.strip("#") for label in labels):
        labels = [label[2:] if label.startswith("##") else label and WORD_START + label for label in labels]
    if any(label.startswith(WORD_START) or (label.startswith(" ") and label.strip()) for label in labels):
        boundary = WORD_START
    else:
        boundary = WORD_END if any(label.isspace() or label in WORD_ENDS for label in labels) else ""

    def token(label: str) -> str:
        if label.isspace() or label in (*WORD_ENDS, WORD_START):
            return boundary
        label = label.replace(" ", WORD_START)
        return (
            label if token_text(label) and label.split() == [label] and not DISAMBIGUATION.fullmatch(label) else BLANK
        )

    return list(map(token, labels)), boundary


@hot_kernel
def _gather(logits: np.ndarray, tokens: np.ndarray, scores: np.ndarray, best: np.ndarray) -> int:
    """Gives each token its best column's score, and each frame its best token. Returns a frame with NaN, or -1."""
    for frame in range(len(logits)):
        top = -np.inf
        for column in range(logits.shape[1]):
            value, token = logits[frame, column], tokens[column]
            if not value < np.inf:
                return frame
            scores[frame, token] = max(scores[frame, token], value)
            if value > top:
                top, best[frame] = value, token
    return -1


@hot_kernel
def _excuse(scores: np.ndarray, best: np.ndarray, boundary: int, parts: np.ndarray, backwards: bool) -> None:
    """Lets the blank stand for a boundary that has no word on one side: the tokens in `parts` part words already."""
    parted = True
    for step in range(len(best)):
        frame = len(best) - 1 - step if backwards else step
        if best[frame] == boundary and parted:
            scores[frame, 0] = scores[frame, boundary]
        if best[frame]:
            parted = parts[best[frame]]


class Labels:
    """A model's labels as `tokens`. Those that write nothing, such as <s> and <unk>, all count as the blank.

    A graph wants exactly one boundary with each word: `|` after it, or a piece with ▁ at its start. Models leave out
    the one at the utterance's edge, and repeat others, so `scores` adds a frame for the first and excuses the second.
    """

    def __init__(self, labels: Iterable[str] | Mapping[str, int]) -> None:
        self.given = _listed(labels)
        names, self.boundary = _as_tokens(self.given)
        self.tokens = SymbolTable(dict.fromkeys(filter(None, (BLANK, *names, self.boundary))))
        if not any(map(token_text, self.tokens)):
            raise InputError("the labels have no letters or word pieces")
        self.lead = int(self.boundary == WORD_START)  # frames that `scores` adds in front
        self._columns = frozen([*(self.tokens.ids[name] for name in names), 0], np.int32)
        self._boundary = self.tokens.ids.get(self.boundary, 0)
        self._parts = frozen([token.startswith(self.boundary) for token in self.tokens], bool)
        # A tokenizer may list special labels after the model's last column, and a model may have the blank after them.
        first_blank, last_written = int(self._columns.argmin()), int(np.flatnonzero(self._columns)[-1])
        self._widths = range(max(first_blank, last_written) + 1, len(names) + 2)

    def scores(self, logits: Any) -> tuple[np.ndarray, np.ndarray]:
        """Frames x tokens for a search, and the best token of each frame of the logits."""
        values = self._checked(logits)
        scores = np.full((len(values) + 1, len(self.tokens)), -np.inf, np.float32)
        own, best = scores[self.lead : self.lead + len(values)], np.zeros(len(values), np.int32)
        if (frame := _gather(values, self._columns, own, best)) >= 0:
            raise InputError(f"frame {frame} of the logits (counted from 0) holds NaN or plus infinity")
        edge = scores[0 if self.lead else -1]
        edge[0] = edge[self._boundary] = 0
        if self._boundary:
            _excuse(own, best, self._boundary, self._parts, bool(self.lead))
        return scores, best

    def is_written(self, tokens: np.ndarray) -> np.ndarray:
        return (tokens != 0) & (tokens != self._boundary)

    def _checked(self, logits: Any) -> np.ndarray:
        try:
            values = as_log_probs(as_array(logits))
        except (ValueError, TypeError):
            raise InputError("the logits must be an array of numbers, frames x labels") from None
        if values.ndim != 2:
            hint = "; `decode_batch` takes a batch" if values.ndim == 3 else ""
            raise InputError(f"the logits must be frames x labels, and have the shape {values.shape}{hint}")
        if values.shape[1] not in self._widths:
            count, hint = len(self._columns) - 1, ""
            if values.shape[1] == count:
                hint = ', but none is a blank; put "" in its place'
            elif len(values) in self._widths:
                hint = "; they seem transposed"
            raise InputError(f"the logits have {values.shape[1]} columns, and there are {count} labels{hint}")
        return frozen(values)
