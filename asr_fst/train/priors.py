"""Divides a model's posteriors by the columns' priors, as hybrid HMM systems do."""

import numpy as np
import torch

from asr_fst.nn.trained import TrainedModel
from asr_fst.train.examples import Examples

_SECONDS_FOR_A_COLUMN = 10  # of speech, on average


@torch.no_grad()
def divide_by_priors(model: TrainedModel, examples: Examples, power: float) -> None:
    """The network learns how common each unit is, and the LM would count that again.

    A column's prior is its mean posterior in training speech. The division goes into the output layer's bias, so that
    emissions, alignments and the exported network all have it.
    """
    bias, usable = model.network.learned()["output.bias"], examples.usable
    seconds = usable.lengths.sum() * model.info.frontend.frame_shift
    stride = max(int(seconds / (_SECONDS_FOR_A_COLUMN * len(bias))), 1)
    counts = np.ones(len(bias))
    for utterance in usable.take(slice(None, None, stride)):
        counts += np.nansum(np.exp(model.utterance_emissions(examples.features, utterance)), 0)
    bias.sub_(bias.new_tensor(power * np.log(counts / counts.mean())))
