"""The LM weight and the word penalty, which turn a path's costs into one."""

import math

from asr_fst.errors import InputError


def check_weights(lm_weight: float, word_penalty: float) -> None:
    if not 0 <= lm_weight < 1e6:
        raise InputError(f"the LM weight is {lm_weight}; it must be from 0 to a million")
    if not math.fabs(word_penalty) < 1e6:
        raise InputError(f"the word penalty is {word_penalty}; it must be within a million of 0")
