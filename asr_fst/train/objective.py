"""What training minimises, and what it learns beside the network's weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.compat.ctc_loss import loss_engine
from asr_fst.fst.core import Fst
from asr_fst.graph.batch import GraphBatch
from asr_fst.hmm.hmms import Hmms
from asr_fst.hmm.transitions import reestimate
from asr_fst.loss.graph_loss import graph_loss, topology_denominator
from asr_fst.train.anchor import Anchor
from asr_fst.train.batches import Batch
from asr_fst.train.settings import TrainSettings

_TRANSITIONS_FROM = 0.3  # the share of a run after which alignments are good enough to count
_FORBIDDEN = -20.0  # added to a log-probability


class Objective(Protocol):
    def loss(self, head: nn.Module, encoded: Tensor, lengths: np.ndarray, batch: Batch, share: float | None) -> Tensor:
        """The batch's summed loss, from the encoder's output. `share` of the run is done; it is None on dev."""

    def statistics(self, scale: float) -> dict[str, Tensor]:
        """What the last batch adds up to, once `scale` times its loss has been back-propagated."""

    def learn(self, statistics: dict[str, Tensor]) -> None:
        """Takes in the statistics of a step, summed over the processes."""

    def end_epoch(self) -> None: ...

    def state(self) -> dict[str, Any]:
        """The tensors that a checkpoint must hold."""

    def load(self, state: dict[str, Any]) -> None: ...


class GraphObjective:
    """The share that a transcript's paths have among all paths of the topology or, for MMI, of a unit `ngram`.

    It may anchor the alignments to the audio, and re-estimate the transitions of `hmms` by Baum-Welch. A batch's
    pauses must be the blank or one of the `silent` units, or else a word could learn to last through them.
    """

    def __init__(
        self,
        hmms: Hmms,
        settings: TrainSettings,
        ngram: Fst | None = None,
        anchor: Anchor | None = None,
        silent: Sequence[int] = (),
    ) -> None:
        self._in_pauses = torch.full([hmms.num_columns], _FORBIDDEN)
        self._in_pauses[[0, *hmms.columns[[unit for unit in silent if unit]].flat]] = 0
        self.hmms, self.settings, self.ngram, self.anchor = hmms, settings, ngram, anchor
        self._engine = loss_engine(settings.engine)
        self._epoch_counts = np.zeros(len(hmms.transitions))
        self._batch_counts: np.ndarray | None = None
        self._set_costs(hmms.costs)

    def _set_costs(self, costs: np.ndarray) -> None:
        self.hmms = hmms = replace(self.hmms, costs=costs)
        self._denominator = GraphBatch.expand([self.ngram], hmms) if self.ngram else topology_denominator(hmms)

    def loss(self, head: nn.Module, encoded: Tensor, lengths: np.ndarray, batch: Batch, share: float | None) -> Tensor:
        log_probs, guide = head(encoded).transpose(0, 1), None
        learns = self.settings.transitions == "learned" and (share or 0) > _TRANSITIONS_FROM
        self._batch_counts = counts = np.zeros_like(self._epoch_counts) if learns else None
        with torch.autocast(encoded.device.type, enabled=False):
            if batch.pauses is not None and share is not None:
                # Output frames that lie wholly in a pause.
                paused = -functional.adaptive_max_pool1d(-batch.pauses[:, :, 0].float(), len(log_probs)).T[:, :, None]
                self._in_pauses = self._in_pauses.to(encoded.device)
                guide = paused * self._in_pauses
                if self.anchor and batch.clean is not None:
                    guide = guide + self.anchor.guide(batch.clean, batch.inputs[1], batch.pauses)
            graphs = replace(batch.graphs, hmms=self.hmms)
            losses = graph_loss(log_probs, lengths, graphs, self._denominator, counts, guide, self._engine)
        return losses.masked_fill(losses == torch.inf, 0).sum()

    def statistics(self, scale: float) -> dict[str, Tensor]:
        counts = {} if self._batch_counts is None else {"counts": torch.from_numpy(self._batch_counts)}
        return counts | ({"anchor": self.anchor.statistics(-scale)} if self.anchor else {})

    def learn(self, statistics: dict[str, Tensor]) -> None:
        if "counts" in statistics:
            self._epoch_counts += statistics["counts"].numpy()
        if self.anchor:
            self.anchor.learn(statistics["anchor"])

    def end_epoch(self) -> None:
        if self._epoch_counts.any():
            prior = self.settings.prior, self.settings.prior_strength
            self._set_costs(reestimate(self.hmms, self._epoch_counts, *prior).costs)
            self._epoch_counts[:] = 0

    def state(self) -> dict[str, Any]:
        tables = {"costs": torch.tensor(self.hmms.costs), "counts": torch.tensor(self._epoch_counts)}
        return tables | {"anchor": self.anchor.sums if self.anchor else None}

    def load(self, state: dict[str, Any]) -> None:
        self._epoch_counts = state["counts"].numpy()
        self._set_costs(state["costs"].numpy())
        if self.anchor:
            self.anchor.sums.copy_(state["anchor"])
