"""What a decoding graph's labels mean. Its arcs hold only LM costs; every other cost is in these two tables.

A *token graph* (LG, or a transcript's graph) has the input label `4 * unit + BEGINS + ENDS`, with the
flags set on a word's first and last unit. Unit 0 is the blank, and appears in no token graph.
"""

import numpy as np

from asr_fst.fst.core import frozen

BEGINS = 1  # a word begins with this frame
ENDS = 2  # this frame is in a word's last unit
ENTERS = 4  # an arc that may follow an epsilon arc: in our own graphs, the first frame of a unit

LABELS_PER_UNIT = 4

# The row of each input label of a decoding graph. Row 0 is epsilon.
TRANSITION = np.dtype([("column", "<i4"), ("cost", "<f4"), ("flags", "<i4"), ("unit", "<i4")], align=True)

# The row of each output label. `word` is 0 for a mere cost, and minus a token for a piece of a spelled word.
OUTPUT = np.dtype([("word", "<i4"), ("cost", "<f4")], align=True)


def output_rows(words: np.ndarray, costs: np.ndarray | float = 0.0) -> np.ndarray:
    rows = np.zeros(len(words), OUTPUT)
    rows["word"], rows["cost"] = words, costs
    return rows


def weighted_tables(
    transitions: np.ndarray, outputs: np.ndarray, transition_weight: float, word_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Copies with these weights folded in. The penalty goes where a word begins or, if that is unmarked, is named."""
    transitions, outputs, begins = transitions.copy(), outputs.copy(), transitions["flags"] & BEGINS != 0
    transitions["cost"] *= transition_weight
    if begins.any():
        transitions["cost"][begins] += word_penalty
    else:
        outputs["cost"][outputs["word"] != 0] += word_penalty
    return transitions, outputs


def token_labels(tokens: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The token-graph labels of pronunciations, given end to end with the offset of each."""
    labels = LABELS_PER_UNIT * np.asarray(tokens, np.int32)
    labels[offsets[:-1]] |= BEGINS
    labels[offsets[1:] - 1] |= ENDS
    return frozen(labels)


def column_transitions(num_columns: int) -> np.ndarray:
    """The table of another tool's graph, whose input label is a column plus one, and whose blank is column 0.

    Such a graph does not mark words, so the search begins a word at its output label.
    """
    rows = np.zeros(num_columns + 1, TRANSITION)
    rows["column"][1:] = rows["unit"][1:] = np.arange(num_columns)
    rows["flags"][1:] = ENTERS
    rows["flags"][2:] |= ENDS
    return frozen(rows)
