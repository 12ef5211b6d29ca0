"""The processes that train one model together, as torchrun starts them."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from asr_fst.devices import best_device


@dataclass(frozen=True)
class Processes:
    """This is process `rank` of `count`. Process 0 writes the files."""

    rank: int
    count: int
    device: torch.device

    def step_seed(self, seed: int, epoch: int, step: int) -> int:
        return int(np.random.SeedSequence([seed, epoch, step * self.count + self.rank]).generate_state(1)[0])

    def sum(self, values: Tensor) -> Tensor:
        if self.count == 1:
            return values
        total = values.to(self.device, copy=True)
        distributed.all_reduce(total)
        return total.to(values.device)

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def share(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the processes."""
        return network if self.count == 1 else nn.parallel.DistributedDataParallel(network)


def _meeting() -> dict[str, Any]:
    """Processes on one machine meet in torchrun's private folder, and talk over loopback only."""
    count, error_file = int(os.environ["WORLD_SIZE"]), os.environ.get("TORCHELASTIC_ERROR_FILE")
    if not error_file or os.environ.get("LOCAL_WORLD_SIZE") != str(count):
        return {}
    for backend in ("GLOO", "NCCL"):
        os.environ.setdefault(f"{backend}_SOCKET_IFNAME", socket.if_indextoname(1))
    store = distributed.FileStore(str(Path(error_file).parents[1] / "store"), count)
    return {"store": store, "rank": int(os.environ["RANK"]), "world_size": count}


@contextmanager
def join_processes() -> Iterator[Processes]:
    """Joins the other processes if torchrun started this one, each on its own GPU where there are any."""
    if best_device().type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Processes(0, 1, best_device())
        return
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", **_meeting())
    try:
        yield Processes(distributed.get_rank(), distributed.get_world_size(), best_device())
    finally:
        distributed.destroy_process_group()
