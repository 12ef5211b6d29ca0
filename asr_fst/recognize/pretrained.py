"""Hugging Face CTC models. Only safetensors weights are read, and no code that comes with a model is run."""

import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.reserved import BLANK
from asr_fst.lang.spelling import WORD_END

_SETTINGS_FILES = ["*.json", "*.model"]
_WEIGHT_FILES = ["model*.safetensors"]
_SAFELY = {"trust_remote_code": False, "local_files_only": True}
_SHORTEST = 0.1  # seconds; a model's first convolutions need some samples
_PROBES = (0.32, 0.96)  # seconds; their difference is a multiple of every usual frame shift


def _fetch(name: str | Path, patterns: list[str]) -> Path:
    """The model's folder, downloaded if `name` is no folder."""
    if not importlib.util.find_spec("transformers"):
        raise InputError("a Hugging Face model needs transformers: pip install transformers", name)
    path = Path(name)
    if path.is_dir():
        return path
    if path.is_absolute() or len(path.parts) > 2 or str(name).startswith("."):
        raise InputError("there is no such folder", name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(str(name), allow_patterns=patterns))
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise InputError(f"this is no folder, and Hugging Face did not give it ({_gist(error)})", name) from None


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    from safetensors import SafetensorError
    from transformers.utils.logging import disable_progress_bar, set_verbosity_error

    set_verbosity_error()
    disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, ImportError, SafetensorError) as error:
        raise InputError(f"this cannot be loaded as a CTC model ({_gist(error)})", name) from None


def _read_tokens(folder: Path, name: str | Path) -> tuple[SymbolTable, list[int]]:
    """The tokens with the blank first, and the model's output for each."""
    with _loading(name):
        from transformers import AutoConfig, AutoTokenizer

        config = AutoConfig.from_pretrained(folder, **_SAFELY)
        if not any(kind.endswith("ForCTC") for kind in config.architectures or ()):
            raise InputError(f"this is not a CTC model, but {', '.join(config.architectures or ['unnamed'])}", name)
        tokenizer = AutoTokenizer.from_pretrained(folder, **_SAFELY)
        names = {index: token for token, index in tokenizer.get_vocab().items()}
        blank = tokenizer.pad_token_id if tokenizer.pad_token_id is not None else config.pad_token_id
        columns = list(range(config.vocab_size))
        columns.remove(blank)
    symbols = {BLANK: None}
    for index in columns:
        token = names.get(index, "")
        token = WORD_END if token in (" ", str(getattr(tokenizer, "word_delimiter_token", " "))) else token
        symbols[token if token.split() == [token] and token not in symbols else f"<unused{index}>"] = None
    return SymbolTable(symbols), [blank, *columns]


def pretrained_tokens(name: str | Path) -> SymbolTable:
    """A model's tokens, without fetching its weights."""
    return _read_tokens(_fetch(name, _SETTINGS_FILES), name)[0]


class PretrainedModel:
    """An `AcousticModel`. Its columns are the model's outputs with the blank moved to the front."""

    folder = None

    def __init__(self, name: str | Path) -> None:
        folder = _fetch(name, _SETTINGS_FILES)
        self.tokens, self._columns = _read_tokens(folder, name)
        if not Path(name).is_dir() and not any(folder.glob(_WEIGHT_FILES[0])):
            logging.getLogger(__name__).info("downloading the weights of %s; this happens once", name)
        folder = _fetch(name, _SETTINGS_FILES + _WEIGHT_FILES)
        if not any(folder.glob(_WEIGHT_FILES[0])):
            raise InputError("it has no model.safetensors; other weight files can run code, and are not read", name)
        with _loading(name):
            from transformers import AutoFeatureExtractor, AutoModelForCTC

            from asr_fst.nn.trained import best_device

            self._extractor = AutoFeatureExtractor.from_pretrained(folder, **_SAFELY)
            network, found = AutoModelForCTC.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, dtype="float32", **_SAFELY
            )
        if missing := sorted(key for key in found["missing_keys"] if "masked_spec_embed" not in key):
            raise InputError(f"its weights lack {missing[0]}, so it has not been trained for CTC", name)
        self._network = network.to(best_device()).eval()
        self.sample_rate = int(self._extractor.sampling_rate)

    @cached_property
    def frame_shift(self) -> float:
        """Measured, since each architecture states it in its own way."""
        short, long = (len(self.emissions(np.zeros(round(s * self.sample_rate), np.float32))) for s in _PROBES)
        return round((_PROBES[1] - _PROBES[0]) / (long - short), 6)

    def emissions(self, samples: np.ndarray) -> np.ndarray:
        import torch

        padded = np.pad(samples, (0, max(0, round(_SHORTEST * self.sample_rate) - len(samples))))
        inputs = self._extractor(padded, sampling_rate=self.sample_rate, return_tensors="pt")
        with torch.inference_mode():
            logits = self._network(**inputs.to(self._network.device)).logits
        return logits[0, :, self._columns].log_softmax(1).cpu().numpy()
