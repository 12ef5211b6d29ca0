"""Where torch runs, and how arrays get there."""

import os
import socket

import numpy as np
import torch

from asr_fst.errors import InputError


def best_device() -> torch.device:
    """The current GPU, if there is one. A job that asked for one does not go on without."""
    if os.environ.get("ASR_FST_NEEDS_GPU") and not torch.cuda.is_available():
        built = (
            f"is built for CUDA {torch.version.cuda}, which the driver must support"
            if torch.version.cuda
            else "has no CUDA"
        )
        raise InputError(
            f"this job asked for a GPU, but torch finds none on {socket.gethostname()}; this torch {built}"
        )
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seed_randomness(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would take a millisecond, over kinds of devices that are not there."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array on a device. A plain copy to a GPU would first wait for all the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class Download:
    """Numbers on their way from a device. To read them at once would wait for all the work that is queued there."""

    def __init__(self, numbers: torch.Tensor) -> None:
        self._numbers = numbers.to("cpu", non_blocking=True)
        self._arrival = torch.cuda.current_stream().record_event() if numbers.is_cuda else None

    def is_ready(self) -> bool:
        return self._arrival is None or self._arrival.query()

    def wait(self) -> list[float]:
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._numbers.tolist()
