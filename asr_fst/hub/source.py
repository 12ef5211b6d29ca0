"""Finds and loads a Hugging Face model. Only safetensors weights are read, and no code that comes with it is run."""

import importlib.util
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.hub.names import split_name
from asr_fst.io.fingerprints import Fingerprints, digest
from asr_fst.jit import cache_dir

_COMMIT = re.compile("[0-9a-f]{40}")
_SETTINGS_FILES = ["*.json", "*.model", "merges.txt"]
_WEIGHT_FILES = "model*.safetensors"
_UNTRAINED = ("masked_spec_embed",)  # weights that a published model may lack
_NO_SAFETENSORS = (
    "it has no model.safetensors, and other weight files can run code. On the hub, a pull request often has them: "
    "name it as NAME@refs/pr/N. Or, if you trust the model, load it and its processor with transformers, "
    "write both to a folder with `save_pretrained`, and name that"
)


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def _download(name: str, revision: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=patterns))
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise InputError(f"this is no folder, and Hugging Face did not give it ({_gist(error)})", name) from None


def _cached(name: str, commit: str) -> Path | None:
    """A commit never changes, so one that is here needs no network."""
    from huggingface_hub import try_to_load_from_cache

    try:
        path = _COMMIT.fullmatch(commit) and try_to_load_from_cache(name, "config.json", revision=commit)
    except ValueError:  # The download says what is wrong with the name.
        return None
    return Path(path).parent if isinstance(path, str) else None


@dataclass(frozen=True)
class Source:
    """A model on this machine. `name` is the hub's, or an absolute path; `language` picks an adapter of MMS."""

    name: str
    folder: Path
    language: str = ""

    @classmethod
    def find(cls, given: str | Path) -> "Source":
        """From NAME[@REVISION][:LANGUAGE]. Its settings are fetched now, and its weights when they are needed."""
        if not importlib.util.find_spec("transformers"):
            raise InputError("a Hugging Face model needs transformers: pip install transformers", given)
        name, revision, language = split_name(given)
        if (path := Path(name)).is_dir():
            source = cls(str(path.absolute()), path, language)
            if revision and revision != source.revision:
                raise InputError(
                    f"its files have changed: they are at revision {source.revision}, not {revision}", name
                )
            return source
        if path.is_absolute() or len(path.parts) > 2 or name.startswith("."):
            raise InputError("there is no such folder", name)
        return cls(name, _cached(name, revision) or _download(name, revision, _SETTINGS_FILES), language)

    @property
    def revision(self) -> str:
        """The hub's commit, or a hash of a folder's weights."""
        if not Path(self.name).is_absolute():
            return self.folder.name
        known = Fingerprints(cache_dir() / "model_hashes.json")
        found = digest([known.of(path) for path in sorted(self.folder.glob("*.safetensors"))])
        known.save()
        return found

    @property
    def pinned(self) -> str:
        """A name that will find these very weights again."""
        return f"{self.name}@{self.revision}" + f":{self.language}" * bool(self.language)

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        import transformers
        from safetensors import SafetensorError

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            yield transformers
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, ImportError, SafetensorError) as error:
            raise InputError(f"this cannot be loaded ({_gist(error)})", self.name) from None

    def load(self, kind: str, **options: Any) -> Any:
        """`kind` is a class of transformers, such as AutoConfig."""
        with self._loading() as transformers:
            loader = getattr(transformers, kind).from_pretrained
            return loader(self.folder, trust_remote_code=False, local_files_only=True, **options)

    def fetch_weights(self) -> None:
        adapter = [f"adapter.{self.language}.safetensors"] * bool(self.language)
        if not Path(self.name).is_absolute() and not self._has(adapter):
            logging.getLogger(__name__).info("downloading the weights of %s; this happens once", self.name)
            _download(self.name, self.revision, [*_SETTINGS_FILES, _WEIGHT_FILES, *adapter])
        if not any(self.folder.glob(_WEIGHT_FILES)):
            raise InputError(_NO_SAFETENSORS, self.name)
        if not self._has(adapter):
            raise InputError(
                f"it has no adapter for the language {self.language}; MMS names them as eng or deu", self.name
            )

    def _has(self, adapter: list[str]) -> bool:
        """Whether the weights are all here. Those in shards are named model-00001-of-00003.safetensors and so on."""
        files = list(self.folder.glob(_WEIGHT_FILES))
        shards = files and re.search(r"-of-(\d+)\.", files[0].name)
        return len(files) >= (int(shards[1]) if shards else 1) and all((self.folder / x).exists() for x in adapter)

    def network(self, kind: str, **options: Any) -> Any:
        """The model in float32, with no gradients. All its weights must be in the files."""
        self.fetch_weights()
        options |= {"use_safetensors": True, "output_loading_info": True, "dtype": "float32"}
        network, found = self.load(kind, **options)
        if missing := sorted(key for key in found["missing_keys"] if not key.endswith(_UNTRAINED)):
            raise InputError(f"its weights lack {missing[0]}, so it has not been trained for this use", self.name)
        if self.language:
            with self._loading():
                network.load_adapter(self.language, use_safetensors=True, local_files_only=True)
        return network.eval().requires_grad_(False)
