"""The trainer with an encoder, an objective and a loader that are not ours."""

import copy
import itertools

import numpy as np
import torch
from torch import nn

from asr_fst.nn.network import ColumnHead, Encoder, Network, ParameterGroup
from asr_fst.train.batches import Batch
from asr_fst.train.optimizer import learning_rate_factor
from asr_fst.train.processes import Processes
from asr_fst.train.settings import TrainSettings
from asr_fst.train.trainer import Trainer

SETTINGS = TrainSettings(learning_rate=0.05, weight_decay=0, average=0, precision="float32")


class Upsampler(Encoder):
    """Three frames for every two, from a frozen layer, batch normalisation and a slowly trained layer."""

    def __init__(self):
        super().__init__()
        self.frozen, self.norm, self.slow = nn.Linear(2, 6).requires_grad_(False), nn.BatchNorm1d(6), nn.Linear(6, 6)

    def output_lengths(self, lengths):
        return lengths * 3 // 2

    def parameter_groups(self):
        others = [*self.frozen.parameters(), *self.norm.parameters()]
        return [ParameterGroup(others), ParameterGroup(list(self.slow.parameters()), rate=0.1)]

    def forward(self, features, lengths):
        return self.slow(self.norm(self.frozen(features).mT).mT)[:, torch.arange(12) * 2 // 3]


class Signs:
    """Both the loader and the objective: each frame's class is the sign of its first input."""

    def steps(self, epoch):
        return 5

    def batches(self, epoch, first):
        for _ in range(first, 5):
            yield Batch(["u"] * 4, (torch.randn(4, 8, 2), torch.full([4], 8)), np.full(4, 8), None)

    def loss(self, head, encoded, lengths, batch, share):
        assert lengths.tolist() == [12] * 4
        classes = (batch.inputs[0][:, torch.arange(12) * 2 // 3, 0] > 0).long()
        return nn.functional.nll_loss(head(encoded).mT, classes, reduction="sum")

    def statistics(self, scale):
        return {}

    state = dict
    learn = load = end_epoch = lambda *_: None


def make(settings=SETTINGS):
    torch.manual_seed(0)
    network = Network(Upsampler(), ColumnHead(6, 2))
    return Trainer(network, Signs(), settings, Processes(0, 1, torch.device("cpu")), range(8))


def test_each_group_moves_at_its_own_rate():
    trainer = make()
    before = copy.deepcopy(trainer.network.state_dict())
    next(trainer.run(Signs()))
    moved = {name: (tensor - before[name]).abs().max() for name, tensor in trainer.network.state_dict().items()}
    rate = 0.05 * learning_rate_factor(0.5 / 40)  # AdamW's first step is as long as its rate.
    np.testing.assert_allclose([moved["head.output.weight"], moved["encoder.slow.weight"]], [rate, 0.1 * rate], 1e-3)
    assert moved["encoder.frozen.weight"] == 0 and moved["encoder.norm.running_mean"] > 0


def test_it_learns_and_resumes_exactly_with_buffers_and_frozen_weights():
    settings = TrainSettings(learning_rate=0.05, average=0.5, precision="float32")
    whole, first, second = (make(settings) for _ in range(3))
    list(whole.run(Signs()))
    list(itertools.islice(first.run(Signs()), 33))
    assert "norm.running_var" in first.state()["network"] and "frozen.weight" not in first.state()["network"]
    second.load(copy.deepcopy(first.state()))
    list(second.run(Signs()))
    whole.finish()
    second.finish()
    torch.testing.assert_close(second.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)
    assert whole.progress.rows[-1]["train_loss"] < 0.5 * whole.progress.rows[0]["train_loss"]
    assert torch.equal(whole.network.encoder.frozen.weight, make().network.encoder.frozen.weight)
