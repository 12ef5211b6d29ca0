"""`ctc_loss` against k2's, which also shows that it runs under the old torch that k2 needs."""

import pytest
import torch
from peers import need_k2

from asr_fst import ctc_loss

k2 = need_k2()


def test_loss_and_gradient_match_k2():
    torch.manual_seed(0)
    log_probs, targets = torch.randn(40, 2, 6).log_softmax(2).requires_grad_(), torch.randint(1, 6, (2, 8))
    dense = k2.DenseFsaVec(log_probs.transpose(0, 1), torch.tensor([[0, 0, 40], [1, 0, 31]], dtype=torch.int32))
    theirs = k2.ctc_loss(k2.ctc_graph(targets.tolist()), dense, output_beam=100, reduction="sum")
    ours = ctc_loss(log_probs, targets, [40, 31], [8, 8], reduction="sum")
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    gradients = [torch.autograd.grad(loss, log_probs)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
    assert ctc_loss(log_probs[:, :, :5], targets % 2 + 1, [40, 31], [8, 8], topology="hmm2") > 0
