"""The processes that train one model together, as torchrun starts them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import distributed, nn

from asr_fst.model.trained import best_device


@dataclass(frozen=True)
class Processes:
    """This is process `rank` of `count`. Process 0 writes the files."""

    rank: int
    count: int
    device: torch.device

    def sum(self, values: np.ndarray) -> np.ndarray:
        if self.count == 1:
            return values
        total = torch.tensor(values, device=self.device)
        distributed.all_reduce(total)
        return total.cpu().numpy()

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def share(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the processes."""
        return network if self.count == 1 else nn.parallel.DistributedDataParallel(network)


@contextmanager
def join_processes() -> Iterator[Processes]:
    """Joins the other processes if torchrun started this one, each on its own GPU where there are any."""
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Processes(0, 1, best_device())
        return
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield Processes(distributed.get_rank(), distributed.get_world_size(), best_device())
    finally:
        distributed.destroy_process_group()
