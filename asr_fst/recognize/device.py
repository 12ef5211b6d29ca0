"""What a network.bin needs of a device. Reading it needs no torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr_fst.blob.container import HEADER_BYTES, map_checked
from asr_fst.jobs.outputs import Kind

NETWORK_FILE, OPTIONS_FILE = "network.bin", "asr_fst_options.h"
NETWORK, NETWORK_VERSION = Kind("a network for the C runtime", b"ASRWNET\n"), 1
NUMBERS = (
    *("sample_rate", "window", "hop", "fft", "bins", "stride", "delay", "quiet_steps", "voice_from", "voice_to"),
    *("width", "hidden", "blocks", "kernel", "columns"),
)
BYTES_A_STATE = 270  # of the search's arena, for each that is active
CODE_BYTES = 40_000  # of the runtime, for a Cortex-M4
_SHAPES = 3, 6  # convolutions, and the numbers of each
_STRUCTS = 1024  # bytes, at most


@dataclass(frozen=True)
class NetworkFile:
    size: int
    memory: int  # bytes of RAM, for features and network
    products: int  # of weights and inputs, for each second of audio

    @classmethod
    def read(cls, path: Path) -> "NetworkFile":
        """It counts as `measure` in asr_fst_network.c does."""
        count = len(NUMBERS) + _SHAPES[0] * _SHAPES[1]
        data = map_checked(path, NETWORK, NETWORK_VERSION, HEADER_BYTES + 4 * count, "export-c")
        values = np.frombuffer(data, "<u4", count, HEADER_BYTES)
        n, shapes = dict(zip(NUMBERS, values.tolist(), strict=False)), values[len(NUMBERS) :].reshape(_SHAPES).tolist()
        times, bins, channels, width = n["stride"], n["bins"], 1, n["width"]
        past = n["quiet_steps"] + bins + n["blocks"] * width * (n["kernel"] + 1)
        scratch, levels, products = max(n["hidden"], width, n["columns"], n["fft"], times * bins + 1), 0, 0
        for span, time_stride, height, bin_stride, padding, outputs in (shape for shape in shapes if shape[-1]):
            past, levels = past + span * bins * channels, max(levels, span * (bins + 2 * padding) * channels)
            times, bins = times // time_stride, (bins + 2 * padding - height) // bin_stride + 1
            products += times * bins * outputs * span * height * channels
            scratch, channels = max(scratch, times * bins * outputs), outputs
        products += width * (bins * channels + n["blocks"] * (n["kernel"] + 2 * n["hidden"]) + n["columns"])
        memory = 4 * (n["fft"] + n["stride"] * n["bins"] + past + 2 * scratch) + 2 * max(levels, scratch) + _STRUCTS
        return cls(len(data), memory, products * n["sample_rate"] // (n["hop"] * n["stride"]))

    def arena(self, states: int) -> int:
        """The bytes for a recogniser that keeps so many active states."""
        return self.memory + BYTES_A_STATE * min(states, 1 << 20)
