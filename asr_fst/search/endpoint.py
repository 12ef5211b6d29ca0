"""What a listening search follows: how well its best path fits, and whether it has ended. The C runtime does so too."""

from typing import Any

import numpy as np

from asr_fst.jit import f32, inline

_SOUND = 2.0  # A frame with this much misfit holds something, though perhaps no word of the graph.
_PATIENCE = 3  # pauses, inside a word or before a sentence's end


@inline
def frame_misfit(status: Any, token: Any, nodes: np.ndarray, added: float) -> float:
    """What the last frame `added` to the best cost, less what the LM and the word penalty added to it."""
    prior, at = status.lm_weight * token.lm, token.node
    while at > 0:
        prior += status.lm_weight * nodes[at].lm + (status.word_penalty if nodes[at].begin >= 0 else f32(0))
        at = nodes[at].previous
    misfit, status.prior = added - (prior - status.prior), prior
    return misfit


@inline
def at_endpoint(status: Any, token: Any, nodes: np.ndarray, misfit: float) -> bool:
    """After each frame, with the best token and the frame's misfit."""
    if misfit > _SOUND:
        status.last_sound = status.frame
    end, at = token.end, token.node
    while end < 0 and at > 0 and nodes[at].begin < 0:
        end, at = nodes[at].end, nodes[at].previous
    inside_word = end < 0 and at > 0
    last = max(status.last_sound, nodes[at].begin + 1 if inside_word else end)
    idle = status.frame - last
    if status.frame >= status.longest:
        return status.frame >= 2 * status.longest or (4 * idle >= status.pause and not inside_word)
    may_end = 2 * status.to_final <= status.beam and not inside_word
    return last > 0 and idle >= (status.pause if may_end else _PATIENCE * status.pause)
