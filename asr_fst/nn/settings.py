"""The settings of our network. Each field is an option of `asr-fst train`."""

from dataclasses import dataclass
from typing import Any

from asr_fst.errors import InputError
from asr_fst.settings import check_limits, choice, number, setting

_AHEAD = 23  # feature frames; with half a window more, that is 237.5 ms


@dataclass(frozen=True)
class NetworkSettings:
    subsampling: int = number(0, 0, 8, "Feature frames to an output frame; 0 takes what the topology has room for.")
    front_channels: int = number(32, 1, 1024, "Channels of the convolutions over time and frequency.")
    front_layers: int = number(3, 2, 3, "Those convolutions; three have half, once and twice the channels.")
    width: int = number(160, 8, 8192, "Channels of the residual blocks.")
    layers: int = number(5, 0, 256, "Residual blocks.")
    kernel: int = number(7, 1, 255, "Output frames that each block's convolution spans; an odd number.")
    expansion: int = number(2, 1, 16, "Width of a feed-forward layer, in multiples of --width.")
    heads: int = number(0, 0, 128, "Self-attention heads in each block; 0 for none.")
    adapt: str = choice("none", "utterance", text="utterance: each block normalises its channels over time.")
    dropout: float = number(0.1, 0, 0.9, "Share of the feed-forward channels dropped for each utterance.")
    mean_of: str = choice("speech", "all", text="The frames that count in a mean: those like speech, or all.")
    upsampling: int = number(1, 0, 8, "On an encoder: outputs for each frame of the blocks; 0 suits the topology.")
    rank: int = number(0, 0, 1024, "On an encoder: the rank of adapters in its top layers; 0 trains all their weights.")
    top_rate: float = number(0.0, 0, 100, "On an encoder: the learning rate of its top layers, times --learning-rate.")
    streaming: bool = setting(False, "Whether it hears at most 240 ms ahead, for live audio and the C runtime.")

    def __post_init__(self) -> None:
        check_limits(self)
        if self.kernel % 2 == 0 or self.width % max(self.heads, 1):
            raise InputError("--kernel must be odd, and --width a multiple of --heads")

    @property
    def delay(self) -> int:
        """The output frames that a streaming network waits for."""
        return _AHEAD // self.subsampling

    def output_frames(self, frames: Any) -> Any:
        return (frames + self.subsampling - 1) // self.subsampling * self.upsampling


# The network settings that earlier versions of the model dir lack, with the values that their networks have.
LACKED_AT_FIRST: dict[str, Any] = {"front_layers": 2, "adapt": "none", "mean_of": "all"}
LACKED_AT_FIRST |= {"upsampling": 1, "rank": 0, "top_rate": 0.0, "streaming": False}
