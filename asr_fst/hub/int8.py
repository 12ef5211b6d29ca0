"""Linear layers and convolutions in 8-bit integers, for the CPU.

Each row of the input and of the weights has a scale of its own. A few channels of a trained network are far larger
than the rest, and would leave those no precision. So both are first multiplied by a Hadamard matrix, which spreads each
channel over `SPREAD` and cancels in the product.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_fst.jit import f32, hot_kernel, i32, inline

SPREAD = 16
_ROW_STEP = 16  # Rows are padded to a multiple of this, since oneDNN writes a kernel for each shape that it meets.


@inline
def _mix_quarters(values: np.ndarray, into: np.ndarray) -> None:
    """Multiplies by the Hadamard matrix of size 4."""
    n = len(values) // 4
    a, b, c, d = values[:n], values[n : 2 * n], values[2 * n : 3 * n], values[3 * n :]
    w, x, y, z = into[:n], into[n : 2 * n], into[2 * n : 3 * n], into[3 * n :]
    for k in range(n):
        p, q, r, s = a[k] + b[k], a[k] - b[k], c[k] + d[k], c[k] - d[k]
        w[k], x[k], y[k], z[k] = p + r, q + s, p - r, q - s


@hot_kernel
def _quantise(
    values: np.ndarray, step: int, peak: float, zero: int, work: np.ndarray, out: np.ndarray, scales: np.ndarray
) -> None:
    """Row `r` starts at `values[r * step]`. It comes out within `peak` of `zero`."""
    width = out.shape[1]
    first, mixed, bits, n = work[0], work[1], work[1].view(np.int32), width // 4
    for row in range(len(scales)):
        _mix_quarters(values[row * step : row * step + width], first)
        for part in range(4):
            _mix_quarters(first[part * n : part * n + n], mixed[part * n : part * n + n])
        largest = i32(1 << 24)  # Sizes compare as their bits do, and that turns into vector instructions.
        for k in range(width):
            largest = max(largest, i32(bits[k] & 0x7FFFFFFF))
        scales[row] = i32(largest).view(np.float32) / f32(peak)
        factor, written = f32(1) / scales[row], out[row]
        for k in range(width):
            written[k] = i32(np.rint(mixed[k] * factor)) + zero


def _quantised(
    values: Tensor, rows: int, width: int, step: int, peak: int, zero: int, room: int
) -> tuple[Tensor, Tensor]:
    out, scales = torch.empty(room, width, dtype=torch.uint8), torch.empty(rows)
    work = np.empty((2, width), np.float32)
    _quantise(values.contiguous().float().view(-1).numpy(), step, float(peak), zero, work, out.numpy(), scales.numpy())
    return out, scales


class Int8Linear(nn.Module):
    """`weight` is outputs x inputs, and the inputs are a multiple of `SPREAD`. VNNI gives `exact_sums`."""

    def __init__(self, weight: Tensor, bias: Tensor | None, exact_sums: bool) -> None:
        super().__init__()
        (outputs, self.width), peak = (
            weight.shape,
            127 if exact_sums else 63,
        )  # Otherwise two products must fit 16 bits.
        rounded, scales = _quantised(weight, outputs, self.width, self.width, peak, 0, outputs)
        packed = torch.ops.onednn.qlinear_prepack(rounded.view(torch.int8), [512, self.width])
        self._weights = packed, scales / SPREAD, torch.zeros(outputs, dtype=torch.int64)
        self._exact = weight, exact_sums
        self._bias = torch.zeros(outputs) if bias is None else bias.clone()

    def of_rows(self, values: Tensor, rows: int, step: int) -> Tensor:
        rounded, scales = _quantised(values, rows, self.width, step, 127, 128, -(-rows // _ROW_STEP) * _ROW_STEP)
        plain: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""  # no bias, scaling or activation
        products = torch.ops.onednn.qlinear_pointwise(rounded, 1.0, 128, *self._weights, *plain)[:rows]
        return torch.addcmul(self._bias, products, scales[:, None], out=products)

    @cached_property
    def transposed(self) -> "Int8Linear":
        return Int8Linear(self._exact[0].T, None, self._exact[1])

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            return _WithGradient.apply(x, self)
        return self.of_rows(x, x.numel() // self.width, self.width).view(*x.shape[:-1], -1)


class _WithGradient(torch.autograd.Function):
    """That of the input, for a frozen layer above one that trains. Its outputs too must be a multiple of `SPREAD`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Int8Linear) -> Tensor:
        ctx.layer = layer
        return layer(x.detach()).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed(gradient), None


class Int8Convolution(nn.Module):
    """With the channels last, each window of a convolution is one run of memory: a row for a linear layer."""

    def __init__(self, layer: nn.Conv1d, exact_sums: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = layer.kernel_size, layer.stride, int(layer.padding[0])
        self.linear = Int8Linear(layer.weight.mT.flatten(1), layer.bias, exact_sums)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pad(x.mT, (0, 0, self.padding, self.padding)) if self.padding else x.mT
        if self.kernel_size == self.stride == (1,):
            return self.linear(x).mT
        rows, step = (x.shape[1] - self.kernel_size[0]) // self.stride[0] + 1, self.stride[0] * x.shape[2]
        parts = [self.linear.of_rows(one, rows, step) for one in x]
        return (parts[0][None] if len(parts) == 1 else torch.stack(parts)).mT
