"""Where torch runs, and how arrays get there."""

import numpy as np
import torch


def best_device() -> torch.device:
    """The current GPU, if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array on a device. A plain copy to a GPU would first wait for all the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
